// A stand-in for DAOS's client libraries, which shows a folder as the objects of a POSIX container. It keeps
// the rules of the real ones: requests that complete only in a poll and in any order, times that come from
// epochs, directories in parts and pages, a log on standard output, and shared handles that die with their
// connection. It refuses a request without an event, for which the real client would spin.
//
//   DFS_STANDIN_ROOT    holds a folder POOL/CONTAINER for each container
//   DFS_STANDIN_LOG     a file that gets the line "PID EVENT" for each event worth counting
//   DFS_STANDIN_FAIL    "CALL=CODE ...": those calls fail. With "CALL:NAME=CODE", only for that entry
//   DFS_STANDIN_HANG    "CALL=1": those requests never complete, as when the server has died
//   DFS_STANDIN_MEET    "CALL=N": those requests wait, and time out, until N were in flight at once
//   DFS_STANDIN_SHRINK  the name of a file that is cut in half just before it is read
//   DFS_STANDIN_REPLACE likewise, of one that is replaced with an equal copy
//   DFS_STANDIN_LAYOUT  the version of the containers' layout
//   DFS_STANDIN_NIC     the interface that the agent chooses; the client fails if FI_TCP_IFACE hides it
//
// A directory with a sibling "NAME.junction" stands for the container named in that file.

#include <fcntl.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <map>
#include <thread>

#include "dfs_objects.hpp"

namespace datastage {
namespace {

constexpr int daos_busy = -1012;  // DER_BUSY

std::atomic<int> client_starts{0};
std::atomic<int> dfs_starts{0};

/// Whether a request stays in flight for now. One that has waited in vain for others is made to fail.
bool is_held_back(Queue& queue, Request& request) {
  if (number_in("HANG", request.call) != 0) return true;
  const int wanted = number_in("MEET", request.call);
  if (wanted == 0) return false;
  queue.has_met |= std::ranges::count(queue.in_flight, request.call, &Request::call) >= wanted;
  if (queue.has_met) return false;
  if (std::chrono::steady_clock::now() - request.start < std::chrono::seconds{20}) return true;
  request.work = [] { return daos_timed_out; };
  return false;
}

}  // namespace

int daos_init() {
  if (client_starts == 0 && std::getenv("D_LOG_FILE") == nullptr) {
    std::puts("DAOS[1/1/0] crt  ERR  file_limit_bump() setrlimit() failed");
  }
  const char* const visible = std::getenv("FI_TCP_IFACE");
  if (visible != nullptr && !setting("NIC").empty() && setting("NIC") != visible) return daos_transport_error;
  const int code = injected_failure("init");
  if (code == 0) ++client_starts;
  return code;
}

int daos_fini() {
  if (--client_starts == 0) log_event(handles_open == 0 ? "fini" : "leak");
  return 0;
}

int dfs_init() {
  if (dfs_starts == 0 && daos_init() != 0) return EIO;
  ++dfs_starts;
  return 0;
}

int dfs_fini() {
  if (dfs_starts == 0) return EINVAL;
  if (--dfs_starts == 0) daos_fini();
  return injected_failure("fini");
}

int dfs_connect(const char* pool, const char* /*system*/, const char* container, int flags,
                DfsAttributes* /*attributes*/, Dfs** dfs) {
  log_event("connect");
  if (dfs_starts == 0) return EACCES;
  if (flags != O_RDONLY) return EPERM;
  while (number_in("HANG", "connect") != 0) pause();
  if (const int code = injected_failure("connect")) return code;
  const std::string folder = setting("ROOT") + "/" + pool + "/" + container + "/.";
  if (access(folder.c_str(), F_OK) < 0) return ENOENT;
  std::string lease = setting("ROOT") + "/lease.XXXXXX";
  close(mkstemp(lease.data()));
  *dfs = new Dfs{folder, lease, true};
  return 0;
}

int dfs_disconnect(Dfs* dfs) {
  if (dfs->loans > 0) return EBUSY;
  while (number_in("HANG", "disconnect") != 0) pause();
  if (dfs->is_owner) unlink(dfs->lease.c_str());
  delete dfs;
  return injected_failure("disconnect");
}

int dfs_local2global_all(Dfs* dfs, DaosBuffer* global) {
  const std::string bytes = dfs->folder + '\0' + dfs->lease;
  if (global->data == nullptr || global->capacity < bytes.size()) {
    global->capacity = bytes.size();
    return global->data == nullptr ? 0 : ENOBUFS;
  }
  global->length = bytes.copy(static_cast<char*>(global->data), bytes.size());
  return 0;
}

int dfs_global2local_all(int /*flags*/, DaosBuffer global, Dfs** dfs) {
  log_event("join");
  if (dfs_starts == 0) return EACCES;
  if (global.data == nullptr || global.capacity < global.length) return EINVAL;
  if (const int code = injected_failure("join")) return code;
  const std::string bytes{static_cast<char*>(global.data), global.length};
  const std::size_t separator = bytes.find('\0');
  if (separator == std::string::npos) return EINVAL;
  *dfs = new Dfs{bytes.substr(0, separator), bytes.substr(separator + 1), false};
  return 0;
}

int dfs_cont_get(Dfs* dfs, DaosHandle* container) {
  ++dfs->loans;
  *container = handle_of(dfs);
  return 0;
}

int dfs_cont_put(Dfs* dfs, DaosHandle /*container*/) { return --dfs->loans < 0 ? EINVAL : 0; }

int daos_eq_create(DaosHandle* queue) {
  ++handles_open;
  *queue = handle_of(new Queue);
  return 0;
}

int daos_eq_destroy(DaosHandle queue, int /*flags*/) {
  if (!behind<Queue>(queue).in_flight.empty()) return daos_busy;
  delete &behind<Queue>(queue);
  --handles_open;
  return 0;
}

int daos_eq_poll(DaosHandle queue, int /*wait_running*/, std::int64_t timeout_us, unsigned room,
                 DaosEvent** completed) {
  auto& own = behind<Queue>(queue);
  unsigned count = 0;
  for (auto request = own.in_flight.begin(); request != own.in_flight.end() && count < room;) {
    if (is_held_back(own, *request)) {
      ++request;
      continue;
    }
    request->event->error = request->work();
    completed[count++] = request->event;
    request = own.in_flight.erase(request);
  }
  // The real client waits for whole milliseconds only.
  if (count == 0) std::this_thread::sleep_for(std::chrono::milliseconds{timeout_us / 1000});
  return static_cast<int>(count);
}

int daos_event_init(DaosEvent* event, DaosHandle queue, DaosEvent* /*parent*/) {
  ++handles_open;
  *event = {.internal = {queue.cookie}};
  return 0;
}

int daos_event_fini(DaosEvent* /*event*/) {
  --handles_open;
  return 0;
}

DaosProperties* daos_prop_alloc(std::uint32_t count) {
  return new DaosProperties{.count = count, .entries = new DaosProperty[count]{}};
}

void daos_prop_free(DaosProperties* properties) {
  delete[] properties->entries;
  delete properties;
}

const char* d_errstr(int code) {
  static const std::map<int, const char*> names{{daos_unreachable, "DER_UNREACH"},
                                                {daos_timed_out, "DER_TIMEDOUT"},
                                                {daos_transport_error, "DER_HG"},
                                                {daos_no_agent, "DER_AGENT_COMM"}};
  return names.contains(code) ? names.at(code) : "DER_UNKNOWN";
}

const char* d_errdesc(int code) { return code == daos_unreachable ? "Unreachable node" : "Another failure"; }

}  // namespace datastage
