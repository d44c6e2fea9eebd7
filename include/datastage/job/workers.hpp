#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>

#include "datastage/sys/clock.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {

/// The threads of a rank, other than the main one.
class Workers {
 public:
  /// `requested` is --num-threads, and `most_threads` is what the process's limits allow.
  Workers(std::optional<std::size_t> requested, std::size_t most_threads);

  /// Runs `hook` on the spare thread a few times a second, while note_progress() is being called. Once this
  /// returns, the previous hook is no longer in use. For the main thread.
  void on_progress(std::function<void()> hook);
  void note_progress();

  /// How to tidy up if the job fails.
  void on_failure(std::function<void()> clean_up);
  /// Another job will take over the work. Nothing is tidied up, and the threads get `grace` to finish.
  void keep_all_work(Seconds grace);
  /// For any thread. Cancels the work, gives it a moment to stop, and then tidies up on the spare thread.
  /// Returns a function that says whether that is over, or stuck.
  [[nodiscard]] std::function<bool()> start_clean_up();

  [[nodiscard]] bool idle() const { return is_work_over() && spare_.idle(); }

  ThreadPool io;       ///< For whatever a step does in parallel.
  ThreadPool readers;  ///< For reading the source. If they hang, the rest of the run can go on.
  ThreadPool writers;  ///< For writing what arrives, which must not queue behind reads.
  ThreadPool stepper{1};

 private:
  [[nodiscard]] bool is_work_over() const {
    return io.idle() && readers.idle() && writers.idle() && stepper.idle();
  }

  std::function<void()> progress_hook_;
  Clock::time_point progress_noted_;
  std::mutex mutex_;  ///< Guards the next two.
  std::function<void()> clean_up_;
  Seconds grace_;        ///< How long a clean-up waits for the other threads to stop.
  ThreadPool spare_{1};  ///< It starts early, since a failure may be that no thread can start.
};

}  // namespace datastage
