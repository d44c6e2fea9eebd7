#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "datastage/source/daos/libdfs.hpp"

namespace datastage {

/// Keeps the requests of many threads in flight on one event queue of DAOS. One thread starts them and polls,
/// while the others sleep. In blocking calls they would all spin on one network context.
class DaosEventQueue {
 public:
  /// A call of DAOS that takes the event. If it returns a failure, nothing is in flight.
  using Start = std::function<int(DaosEvent*)>;

  /// Throws Error with Exit::source.
  explicit DaosEventQueue(const Libdfs& libdfs);
  /// No thread may be in run().
  ~DaosEventQueue();

  /// Waits until the request has completed. Returns DAOS's code for its failure, or 0.
  [[nodiscard]] int run(const Start& start);

 private:
  struct Request;

  void serve();
  void launch(Request& request);
  void poll();

  const Libdfs& libdfs_;
  DaosHandle queue_{};
  std::size_t in_flight_ = 0;  ///< For the polling thread alone.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Request*> waiting_;
  bool is_closing_ = false;
  std::thread poller_;
};

}  // namespace datastage
