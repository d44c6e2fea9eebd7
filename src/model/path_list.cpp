#include "datastage/model/path_list.hpp"

#include <cstring>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

constexpr std::uint32_t paths_per_page = 32768;

}  // namespace

SplitPath split_path(std::string_view path) {
  const std::size_t name_begin = without_final_slashes(path).rfind('/') + 1;
  return {path.substr(0, name_begin), path.substr(name_begin)};
}

std::uint32_t PathList::intern(std::string_view parent) {
  if (const auto known = parent_ids_.find(parent); known != parent_ids_.end()) return known->second;
  const auto id = static_cast<std::uint32_t>(parents_.size());
  const auto added = parent_ids_.emplace(parent, id).first;
  parents_.push_back(&added->first);
  return id;
}

void PathList::add(SplitPath path) {
  if (size_ % paths_per_page == 0) pages_.emplace_back();
  Page& page = pages_.back();
  page.names += path.name;
  ensure(page.names.size() <= UINT32_MAX, "the names of a page have 32-bit offsets");
  page.rows.push_back({intern(path.parent), static_cast<std::uint32_t>(page.names.size())});
  ++size_;
}

void PathList::free_before(std::uint32_t index) {
  for (std::size_t page = 0; page < index / paths_per_page; ++page) {
    const Page freed = std::move(pages_[page]);
  }
}

const PathList::Page& PathList::page_of(std::uint32_t index) const {
  const bool is_held = index < size_ && !pages_[index / paths_per_page].rows.empty();
  ensure(is_held, "this rank holds the path that it asks for");
  return pages_[index / paths_per_page];
}

std::string PathList::operator[](std::uint32_t index) const {
  return parent(parent_id(index)) + std::string{name(index)};
}

std::string_view PathList::name(std::uint32_t index) const {
  const Page& page = page_of(index);
  const std::size_t row = index % paths_per_page;
  const std::size_t begin = row == 0 ? 0 : page.rows[row - 1].name_end;
  return std::string_view{page.names}.substr(begin, page.rows[row].name_end - begin);
}

std::uint32_t PathList::parent_id(std::uint32_t index) const {
  return page_of(index).rows[index % paths_per_page].parent_id;
}

std::string PathList::pack_parents() const {
  std::string bytes;
  for (const std::string* parent : parents_) pack(bytes, *parent);
  return bytes;
}

void PathList::unpack_parents(std::string_view bytes) {
  for (Unpacker unpack{bytes}; !unpack.empty();) {
    std::string_view parent;
    unpack(parent);
    intern(parent);
  }
}

std::string PathList::pack_page(std::size_t page) const {
  return packed(as_text(std::span{pages_[page].rows}), pages_[page].names);
}

void PathList::unpack_page(std::string_view bytes) {
  ensure(size_ % paths_per_page == 0, "only the last page of a list is partly filled");
  Page& page = pages_.emplace_back();
  std::string_view rows;
  Unpacker{bytes}(rows, page.names);
  page.rows.resize(rows.size() / sizeof(Row));
  std::memcpy(page.rows.data(), rows.data(), rows.size());
  size_ += static_cast<std::uint32_t>(page.rows.size());
}

}  // namespace datastage
