#pragma once

// The settings, handles and event queues of the stand-in for DAOS. dfs.cpp describes the settings.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <list>
#include <string>

#include "datastage/source/daos/api.hpp"

namespace datastage {

struct Dfs {
  std::string folder;
  std::string lease;  ///< A file that exists while the servers hold the connection.
  bool is_owner;
  int loans = 0;  ///< Of its container's handle.
};

struct Request {
  DaosEvent* event;
  std::string call;
  std::function<int()> work;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// For one thread, as datastage uses it.
struct Queue {
  std::list<Request> in_flight;
  bool has_met = false;
};

constexpr int daos_no_handle = -1002;  // DER_NO_HDL
constexpr int daos_invalid = -1003;    // DER_INVAL

inline std::atomic<int> handles_open{0};

inline DaosHandle handle_of(void* thing) { return {reinterpret_cast<std::uintptr_t>(thing)}; }

template <typename T>
T& behind(DaosHandle handle) {
  return *reinterpret_cast<T*>(handle.cookie);  // NOLINT(performance-no-int-to-ptr)
}

inline std::string setting(const std::string& name) {
  const char* value = std::getenv(("DFS_STANDIN_" + name).c_str());
  return value != nullptr ? value : "";
}

/// The number after `key` in the setting "KEY=NUMBER ...", or 0.
inline int number_in(const std::string& name, const std::string& key) {
  const std::string text = " " + setting(name);
  const std::size_t at = text.find(" " + key + "=");
  return at == std::string::npos ? 0 : std::stoi(text.substr(at + key.size() + 2));
}

inline void log_event(const std::string& event) {
  std::ofstream{setting("LOG"), std::ios::app} << std::to_string(getpid()) + " " + event + "\n";
}

inline std::string last_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// What a call is to fail with, or 0.
inline int injected_failure(const std::string& call, const std::string& path = "") {
  const int for_entry = number_in("FAIL", call + ":" + last_name(path));
  return for_entry != 0 ? for_entry : number_in("FAIL", call);
}

/// Puts a request to the servers in flight. A poll does its `work`, the latest first.
inline int submit(const Dfs& dfs, DaosEvent* event, const std::string& call, const std::string& path,
                  const std::function<int()>& work) {
  if (event == nullptr) return daos_invalid;
  const auto checked_work = [=, lease = dfs.lease] {
    if (access(lease.c_str(), F_OK) < 0) return daos_no_handle;
    const int code = injected_failure(call, path);
    return code != 0 ? code : work();
  };
  behind<Queue>({event->internal[0]}).in_flight.push_front({event, call, checked_work});
  return 0;
}

}  // namespace datastage
