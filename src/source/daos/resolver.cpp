#include "datastage/source/daos/resolver.hpp"

#include <vector>

#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t max_daos_directories_open = 1024;
constexpr int max_daos_links_followed = 40;  // As Linux.

void push_components_in_reverse(std::vector<std::string>& stack, std::string_view path) {
  const auto names = split(path, "/");
  stack.insert(stack.end(), names.rbegin(), names.rend());
}

}  // namespace

DaosResolver::DaosResolver(const DaosContainer& container)
    : container_{container}, root_{std::make_shared<DaosEntry>(container.root())} {}

DaosResolver::Entry DaosResolver::directory(const std::string& path) {
  std::vector<Entry> trail{root_};
  std::vector<std::string> ahead;
  push_components_in_reverse(ahead, path);
  for (int links = 0; !ahead.empty();) {
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (name == ".." && trail.size() > 1) trail.pop_back();
    if (name == "." || name == "..") continue;

    Entry entry = directory_or_link(*trail.back(), name);
    if (S_ISDIR(entry->mode)) {
      trail.push_back(std::move(entry));
      continue;
    }
    if (++links > max_daos_links_followed) throw container_.error("look up", path, ELOOP);
    const std::string target = container_.target(*entry);
    if (target.starts_with('/')) trail.resize(1);
    push_components_in_reverse(ahead, target);
  }
  return trail.back();
}

DaosResolver::Entry DaosResolver::find(const std::string& path, Status* status) {
  const std::string name{name_of(path)};
  if (name.empty() || name == "." || name == "..") {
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

DaosResolver::Entry DaosResolver::directory_or_link(const DaosEntry& parent, const std::string& name) {
  const auto slot = slot_for(parent.path + '/' + name);
  const std::scoped_lock lock{slot->mutex};
  if (slot->entry) return slot->entry;

  DaosEntry entry = container_.child(parent, name);
  if (S_ISREG(entry.mode)) throw container_.error("enter", entry.path, ENOTDIR);
  return slot->entry = std::make_shared<DaosEntry>(std::move(entry));
}

}  // namespace datastage
