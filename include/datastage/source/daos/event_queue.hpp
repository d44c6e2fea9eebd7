#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <span>
#include <thread>

#include "datastage/source/daos/libdfs.hpp"

namespace datastage {

/// Keeps the requests of many threads in flight on one event queue of DAOS. One thread starts them and polls,
/// while the others sleep. In blocking calls they would all spin on one network context.
class DaosEventQueue {
 public:
  /// A call of DAOS that takes the event. If it returns a failure, nothing is in flight.
  using Start = std::function<int(DaosEvent*)>;

  class Request : DaosEvent {
   public:
    explicit Request(Start start) : DaosEvent{}, start_{std::move(start)} {}

    /// Once it has been submitted. Returns DAOS's code for its failure, or 0.
    [[nodiscard]] int wait() { return result_.get(); }

   private:
    friend DaosEventQueue;

    /// The waiting thread may destroy the request as soon as it has the result.
    void complete(int code) { std::promise<int>{std::move(promise_)}.set_value(code); }

    Start start_;
    std::promise<int> promise_;
    std::future<int> result_ = promise_.get_future();
  };

  /// Throws Error with Exit::source.
  explicit DaosEventQueue(const Libdfs& libdfs);
  /// No request may be in flight.
  ~DaosEventQueue();

  /// Each request must stay where it is until it has been waited for.
  void submit(std::span<Request> requests);

 private:
  void serve();
  void launch(Request& request);
  void poll();

  const Libdfs& libdfs_;
  DaosHandle queue_{};
  std::size_t in_flight_ = 0;  ///< For the polling thread alone.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Request*> waiting_;
  bool is_closing_ = false;
  std::thread poller_;
};

}  // namespace datastage
