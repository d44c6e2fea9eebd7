#include "datastage/source/daos/resolver.hpp"

#include <vector>

#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t max_daos_directories_open = 1024;

}  // namespace

DaosResolver::DaosResolver(const DaosContainer& container)
    : container_{container}, root_{std::make_shared<DaosEntry>(container.root())} {}

DaosResolver::Entry DaosResolver::directory(const std::string& path) {
  Entry entry = root_;
  for (const std::string_view name : split(path, "/")) entry = subdirectory(*entry, std::string{name});
  return entry;
}

DaosResolver::Entry DaosResolver::find(const std::string& path, Status* status) {
  const std::string name{name_of(path)};
  if (name.empty()) {
    Entry entry = directory(path);
    if (status != nullptr) *status = container_.status(*entry);
    return entry;
  }
  const Entry parent = directory(std::string{parent_of(path)});
  return std::make_shared<DaosEntry>(container_.child(*parent, name, status));
}

std::shared_ptr<DaosResolver::Slot> DaosResolver::slot_for(const std::string& path) {
  const std::scoped_lock lock{mutex_};
  // Paths arrive grouped by directory, so starting afresh costs only a few lookups.
  if (slots_.size() >= max_daos_directories_open) slots_.clear();
  auto& slot = slots_[path];
  if (!slot) slot = std::make_shared<Slot>();
  return slot;
}

DaosResolver::Entry DaosResolver::subdirectory(const DaosEntry& parent, const std::string& name) {
  const auto slot = slot_for(parent.path + '/' + name);
  const std::scoped_lock lock{slot->mutex};
  if (slot->entry) return slot->entry;

  DaosEntry entry = container_.child(parent, name);
  if (!S_ISDIR(entry.mode)) throw container_.error("enter", entry.path, ENOTDIR);
  return slot->entry = std::make_shared<DaosEntry>(std::move(entry));
}

}  // namespace datastage
