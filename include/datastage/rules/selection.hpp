#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/model/operand.hpp"
#include "datastage/model/path_list.hpp"

namespace datastage {

/// Throws Error with Exit::usage for a glob that would mean something else to rsync.
void check_glob(std::string_view option, std::string_view glob);

/// What --exclude and --files-from leave of an operand. Paths are below it: "/a/b", or "" for itself.
/// A path is *covered* if it or an ancestor is listed. Without a list, every path is covered.
class Selection {
 public:
  Selection() = default;
  explicit Selection(const std::vector<std::string>& exclude_globs);

  /// From now on, only these paths are covered. "/" must not be among them.
  void set_list(PathList listed);
  /// From now on, there is a list that this rank does not hold.
  void drop_list();
  [[nodiscard]] bool has_list() const { return has_list_; }
  [[nodiscard]] bool has_globs() const { return !globs_.empty(); }

  /// Whether a glob matches this very path; its ancestors are not looked at.
  [[nodiscard]] bool excludes(const Operand& operand, std::string_view path, bool is_directory) const;

  // These throw ListNotHeld if there is a list and this rank does not hold it.
  [[nodiscard]] bool covers(std::string_view path) const;
  /// Whether the path is covered, or something below it is listed.
  [[nodiscard]] bool leads_to_covered(std::string_view path) const;
  /// Calls `visit` once with each name in `directory` that is listed, or only leads to something listed.
  void for_each_listed_in(std::string_view directory,
                          const std::function<void(std::string_view name, bool is_listed)>& visit) const;

 private:
  struct Glob {
    std::string text;
    std::vector<std::string> names;  ///< Patterns. Unless the glob is anchored, the first is "**".
  };

  void require_list() const;
  /// The part of `sorted_` whose paths have this parent, which ends in a slash.
  [[nodiscard]] std::span<const std::uint32_t> children_of(std::string_view parent) const;
  [[nodiscard]] bool is_listed(std::string_view path) const;

  std::vector<Glob> globs_;
  bool has_list_ = false;
  PathList listed_;
  std::vector<std::uint32_t> sorted_;  ///< Indices into `listed_`, by parent and name, without duplicates.
};

}  // namespace datastage
