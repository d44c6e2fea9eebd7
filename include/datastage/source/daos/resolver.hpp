#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "datastage/source/daos/container.hpp"

namespace datastage {

/// Turns paths into entries, with the container's root as "/". Threads may share it.
class DaosResolver {
 public:
  using Entry = std::shared_ptr<const DaosEntry>;

  explicit DaosResolver(const DaosContainer& container);

  /// The answer is remembered.
  [[nodiscard]] Entry directory(const std::string& path);
  /// The last component is looked up afresh.
  [[nodiscard]] DaosEntry find(const std::string& path);

 private:
  /// Lets one thread look a directory up while the others that want it wait.
  struct Slot {
    std::mutex mutex;
    Entry entry;
  };

  [[nodiscard]] std::shared_ptr<Slot> slot_for(const std::string& path);
  [[nodiscard]] Entry subdirectory(const DaosEntry& parent, const std::string& name);

  const DaosContainer& container_;
  Entry root_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Slot>> slots_;
};

}  // namespace datastage
