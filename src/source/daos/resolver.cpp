#include "datastage/source/daos/resolver.hpp"

#include <vector>

#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t max_daos_directories_open = 1024;

}  // namespace

DaosResolver::DaosResolver(const DaosContainer& container)
    : container_{container}, root_{std::make_shared<DaosEntry>(container.root_directory())} {}

DaosResolver::Entry DaosResolver::directory(const std::string& path) {
  Entry entry = root_;
  for (const std::string_view name : split(path, "/")) entry = subdirectory(*entry, std::string{name});
  return entry;
}

DaosEntry DaosResolver::find(const std::string& path) {
  const std::string_view trimmed = without_final_slashes(path);
  if (trimmed.empty()) return container_.look_up_root();
  const Entry parent = directory(std::string{parent_of(trimmed)});
  const bool must_be_directory = trimmed.size() < path.size();
  if (must_be_directory) return container_.enter(*parent, name_of(trimmed));
  return container_.look_up(*parent, name_of(trimmed));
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
  if (!slot->entry) slot->entry = std::make_shared<DaosEntry>(container_.enter(parent, name));
  return slot->entry;
}

}  // namespace datastage
