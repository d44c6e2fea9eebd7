#include "datastage/source/daos/connection.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <vector>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string_view advice_on_daos_connection(int code) {
  switch (code) {
    case ENOENT: return "; the pool or the container does not exist";
    case EPERM: return "; a reader needs r in the pool's ACL and rt in the container's";
    case EINVAL: return "; is the container of type POSIX?";
    default: return "";
  }
}

std::string_view name_below_root(std::string_view path) { return path.substr(path.starts_with('/') ? 1 : 0); }

}  // namespace

DaosConnection::DaosConnection(const DaosUri& uri, std::optional<std::string> ticket)
    : prefix_{uri.prefix()}, dfs_{ticket ? join(std::move(*ticket)) : connect(uri), Disconnect{this}} {
  // The handle lasts as long as `dfs_`, which cannot be disconnected while it is lent out.
  call("open", "", [&] { return libdfs_.dfs_cont_get(dfs_.get(), &container_); });
  call("open", "", [&] { return libdfs_.dfs_cont_put(dfs_.get(), container_); });
}

Dfs* DaosConnection::connect(const DaosUri& uri) const try {
  Dfs* dfs = nullptr;
  call("connect to the POSIX container", "", [&] {
    return libdfs_.dfs_connect(uri.pool.c_str(), nullptr, uri.container.c_str(), O_RDONLY, nullptr, &dfs);
  });
  return dfs;
} catch (const Error& failure) {
  const std::string_view advice = advice_on_daos_connection(failure.code());
  throw Error{failure.status(), std::string{failure.what()}.append(advice), failure.code()};
}

Dfs* DaosConnection::join(std::string ticket) const {
  Dfs* dfs = nullptr;
  call("join the connection to", "", [&] {
    return libdfs_.dfs_global2local_all(O_RDONLY, {ticket.data(), ticket.size(), ticket.size()}, &dfs);
  });
  return dfs;
}

void DaosConnection::Disconnect::operator()(Dfs* dfs) const noexcept {
  const Activity activity{"disconnect from", connection->prefix_, {}, Exit::source};
  connection->libdfs_.dfs_disconnect(dfs);
}

std::string DaosConnection::ticket() const {
  DaosBuffer buffer{};  // Without data, the call sets the capacity that it needs.
  const auto share = [&] { return libdfs_.dfs_local2global_all(dfs_.get(), &buffer); };
  call("share the connection to", "", share);
  std::string ticket(buffer.capacity, '\0');
  buffer = {ticket.data(), ticket.size(), ticket.size()};
  call("share the connection to", "", share);
  return ticket;
}

void DaosConnection::call(std::string_view operation, std::string_view path,
                          const std::function<int()>& local_call) const {
  const Activity activity{operation, prefix_, name_below_root(path), Exit::source};
  if (const int code = local_call(); code != 0) throw error(operation, path, code);
}

void DaosConnection::run(std::string_view operation, std::span<const DaosRequest> requests) const {
  std::vector<DaosEventQueue::Request> in_flight;
  in_flight.reserve(requests.size());
  for (const DaosRequest& request : requests) in_flight.emplace_back(std::cref(request.start));
  std::vector<int> codes(requests.size());

  queue_.submit(in_flight);
  // They mostly complete in order, so waiting for the last one first wakes this thread only once.
  for (std::size_t at = requests.size(); at-- > 0;) {
    const Activity activity{operation, prefix_, name_below_root(requests[at].path), Exit::source};
    codes[at] = in_flight[at].wait();
  }
  for (std::size_t at = 0; at < requests.size(); ++at) {
    if (codes[at] != 0) throw error(operation, requests[at].path, codes[at]);
  }
}

Error DaosConnection::error(std::string_view operation, std::string_view path, int code) const {
  const std::string location = prefix_ + std::string{path};
  if (code == daos_no_such_entity) code = ENOENT;
  if (code > 0) return io_error(Exit::source, operation, location, code);
  return {Exit::source, fmt::format("cannot {} {}: {}", operation, quote(location), libdfs_.describe(code)),
          EIO};
}

}  // namespace datastage
