#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

/// A path cut before its last name, so that the two parts make it up again: "/a/" and "b/" for "/a/b/".
struct SplitPath {
  std::string_view parent;
  std::string_view name;
};
[[nodiscard]] SplitPath split_path(std::string_view path);

/// A sequence of paths that stores each parent once, and each path in 8 bytes more than its name.
/// It grows, travels and is freed in pages, so that nobody needs room for it twice.
class PathList {
 public:
  using ParentIds = std::map<std::string, std::uint32_t, std::less<>>;

  PathList() = default;
  PathList(PathList&&) noexcept = default;
  PathList& operator=(PathList&&) noexcept = default;

  void add(SplitPath path);
  /// Frees the pages that hold only paths before `index`. Those paths must not be used any more.
  void free_before(std::uint32_t index);

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::string operator[](std::uint32_t index) const;
  [[nodiscard]] std::string_view name(std::uint32_t index) const;
  /// Parents are numbered from 0, in the order in which they first appear.
  [[nodiscard]] std::uint32_t parent_id(std::uint32_t index) const;
  [[nodiscard]] const std::string& parent(std::uint32_t id) const { return *parents_.at(id); }
  [[nodiscard]] const ParentIds& parent_ids() const { return parent_ids_; }

  // To copy a list, unpack its parents and then each of its pages, in order.
  [[nodiscard]] std::size_t page_count() const { return pages_.size(); }
  [[nodiscard]] std::string pack_parents() const;
  [[nodiscard]] std::string pack_page(std::size_t page) const;
  void unpack_parents(std::string_view bytes);
  void unpack_page(std::string_view bytes);

 private:
  struct Row {
    std::uint32_t parent_id = 0;
    std::uint32_t name_end =
        0;  ///< In the page's `names`. The name begins where that of the row before ends.
  };
  struct Page {
    std::vector<Row> rows;
    std::string names;
  };

  std::uint32_t intern(std::string_view parent);
  [[nodiscard]] const Page& page_of(std::uint32_t index) const;

  std::vector<Page> pages_;
  std::uint32_t size_ = 0;
  ParentIds parent_ids_;
  std::vector<const std::string*> parents_;  ///< The keys of `parent_ids_`, by id.
};

}  // namespace datastage
