#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

/// The lines of a --files-from list, less CRs, surrounding space, blank lines and a byte-order mark.
/// A list that contains NUL is split there instead, and taken literally.
[[nodiscard]] std::vector<std::string_view> listed_names(std::string_view list);

/// What --exclude and --files-from leave of an operand. Paths are below the operand: "/a/b".
class Selection {
 public:
  /// `listed` holds paths, each ended by NUL. Without it, everything is chosen.
  Selection(const std::vector<std::string>& exclude_globs, std::optional<std::string> listed);
  Selection(const Selection&) = delete;

  /// Whether a glob matches this very path; its ancestors are not looked at. `name` is the operand's.
  [[nodiscard]] bool excludes(std::string_view name, std::string_view path, bool is_directory) const;
  /// Whether the path or an ancestor is listed, so that all below it is chosen.
  [[nodiscard]] bool covers(std::string_view path) const;
  /// The names in a directory that are listed or lead to something listed.
  [[nodiscard]] std::vector<std::string_view> listed_in(std::string_view directory) const;
  /// Whether the walk reaches this path, if it exists.
  [[nodiscard]] bool reaches(std::string_view name, std::string_view path, bool is_directory) const;

 private:
  struct Glob {
    std::string pattern;
    int flags = 0;
    bool anchored = false;
    bool directories_only = false;
  };

  std::vector<Glob> globs_;
  std::optional<std::string> list_;
  std::vector<std::string_view> sorted_;
};

}  // namespace datastage
