#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "datastage/source/daos/event_queue.hpp"
#include "datastage/source/daos/libdfs.hpp"
#include "datastage/source/daos/uri.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// A request to the servers, and the path that it is about.
struct DaosRequest {
  std::string_view path;
  DaosEventQueue::Start start;
};

/// A read-only connection to a POSIX container. Threads may share it.
///
/// Calls into DAOS pass through it, so that a hang is noticed and a failure names its path. Those throw Error
/// with Exit::source.
class DaosConnection {
 public:
  /// With a ticket it shares the connection that issued it, without asking a server, and is valid while that
  /// one lasts.
  DaosConnection(const DaosUri& uri, std::optional<std::string> ticket);

  [[nodiscard]] const Libdfs& library() const { return libdfs_; }
  [[nodiscard]] DaosHandle container() const { return container_; }
  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  [[nodiscard]] std::string ticket() const;

  /// For a call that asks no server. It returns an errno, a code of DAOS's own or 0.
  void call(std::string_view operation, std::string_view path, const std::function<int()>& local_call) const;
  /// Puts the requests in flight together, and waits for all of them even if one fails.
  void run(std::string_view operation, std::span<const DaosRequest> requests) const;
  void run(std::string_view operation, const DaosRequest& request) const { run(operation, {&request, 1}); }

  /// "cannot OPERATION 'daos://POOL/CONTAINER/PATH': CAUSE", for an errno or a code of DAOS's own.
  [[nodiscard]] Error error(std::string_view operation, std::string_view path, int code) const;

 private:
  /// Nothing is ever written, so a failure loses nothing and is ignored: it cannot hide another error.
  struct Disconnect {
    void operator()(Dfs* dfs) const noexcept;
    const DaosConnection* connection;
  };

  [[nodiscard]] Dfs* connect(const DaosUri& uri) const;
  [[nodiscard]] Dfs* join(std::string ticket) const;

  std::string prefix_;
  Libdfs libdfs_;
  std::unique_ptr<Dfs, Disconnect> dfs_;
  DaosHandle container_{};
  mutable DaosEventQueue queue_{libdfs_};
};

}  // namespace datastage
