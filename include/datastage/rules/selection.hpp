#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/model/operand.hpp"

namespace datastage {

/// Throws Error with Exit::usage for an --exclude that would mean something else to rsync.
void check_glob(std::string_view glob);

/// The lines of a --files-from list, less CRs, surrounding space, blank lines and a byte-order mark.
/// A list that contains NUL is split there instead, and taken literally.
[[nodiscard]] std::vector<std::string_view> listed_names(std::string_view list);

/// What --exclude and --files-from leave of an operand. Paths are below it: "/a/b", or "" for itself.
class Selection {
 public:
  /// `listed` holds paths, each ended by NUL. Without it, everything is chosen.
  Selection(const std::vector<std::string>& exclude_globs, std::optional<std::string> listed);
  Selection(const Selection&) = delete;

  /// Whether a glob matches this very path; its ancestors are not looked at.
  [[nodiscard]] bool excludes(const Operand& operand, std::string_view path, bool is_directory) const;
  /// Whether the path or an ancestor is listed, so that all below it is chosen.
  [[nodiscard]] bool covers(std::string_view path) const;
  /// Whether the path is covered, or something below it is listed.
  [[nodiscard]] bool leads_to_choice(std::string_view path) const;
  /// The names in a directory that are listed or lead to something listed.
  [[nodiscard]] std::vector<std::string_view> listed_in(std::string_view directory) const;

 private:
  struct Glob {
    std::string text;
    std::vector<std::string> names;  ///< Patterns. Unless the glob is anchored, the first is "**".
  };

  std::vector<Glob> globs_;
  std::optional<std::string> list_;
  std::vector<std::string_view> sorted_;
};

}  // namespace datastage
