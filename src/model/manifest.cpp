#include "datastage/model/manifest.hpp"

#include <fmt/core.h>

#include <numeric>
#include <tuple>

#include "datastage/sys/assert.hpp"

namespace datastage {

Manifest::Manifest(std::deque<std::string> blobs) { own(std::move(blobs)); }

void Manifest::replace(const std::function<bool(const Entry&)>& leaves, std::deque<std::string> blobs) {
  ensure(size() == owned(), "a manifest has no guests while its own entries change");
  std::erase_if(entries_, [&](const Entry* entry) { return leaves(*entry); });
  own(std::move(blobs));
}

void Manifest::append(std::string blob) {
  blobs_.push_back(std::move(blob));
  for_each_entry(blobs_.back(), [&](const Entry& entry) { entries_.push_back(&entry); });
}

void Manifest::own(std::deque<std::string> blobs) {
  for (std::string& blob : blobs) append(std::move(blob));
  // Of the entries at one path, that of the last operand comes first, and is the one to be kept.
  std::ranges::sort(entries_, [](const Entry* left, const Entry* right) {
    const int order = left->path().compare(right->path());
    return order != 0 ? order < 0 : left->operand > right->operand;
  });
  drop_overwritten();
  group_hard_links();
}

void Manifest::drop_overwritten() {
  const auto same_path = [](const Entry* kept, const Entry* dropped) {
    if (kept->path() != dropped->path()) return false;
    if ((kept->kind == Kind::directory) == (dropped->kind == Kind::directory)) return true;
    throw Error{Exit::usage, fmt::format("{} is a directory in one source but not in another",
                                         quote(kept->path().substr(1)))};
  };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), same_path), entries_.end());
}

void Manifest::group_hard_links() {
  first_names_.resize(entries_.size());
  std::iota(first_names_.begin(), first_names_.end(), 0);

  std::vector<std::uint32_t> linked;
  std::ranges::copy_if(first_names_, std::back_inserter(linked),
                       [&](std::uint32_t index) { return entries_[index]->link_group != 0; });
  const auto identity = [&](std::uint32_t index) {
    const Entry& entry = *entries_[index];
    return std::tuple{entry.link_group, entry.size, entry.mtime(), entry.mode, entry.group};
  };
  std::ranges::stable_sort(linked, {}, identity);
  for (std::size_t at = 1; at < linked.size(); ++at) {
    if (identity(linked[at]) == identity(linked[at - 1])) {
      first_names_[linked[at]] = first_names_[linked[at - 1]];
    }
  }
}

std::uint32_t Manifest::add_guests(std::string blob) {
  const std::uint32_t first = size();
  append(std::move(blob));
  return first;
}

std::optional<std::uint32_t> Manifest::find(std::string_view path) const {
  const std::span sorted{entries_.data(), owned()};
  const auto found = std::ranges::lower_bound(sorted, path, {}, &Entry::path);
  if (found == sorted.end() || (*found)->path() != path) return std::nullopt;
  return static_cast<std::uint32_t>(found - sorted.begin());
}

}  // namespace datastage
