#pragma once

#include <map>
#include <optional>

#include "datastage/model/operand.hpp"
#include "datastage/rules/selection.hpp"
#include "datastage/walk/ancestors.hpp"
#include "datastage/walk/resolve.hpp"

namespace datastage {

/// A link that was followed, so that what it leads to takes its place in the staged tree.
struct FollowedLink {
  std::string staged;  ///< The link's path in the staged tree.
  std::string from;    ///< The real directory that holds the link.
  std::string real;    ///< Where it leads.
};

/// A path of the staged tree, and the way by which the walk came to it.
struct WalkPath {
  std::uint32_t operand = 0;
  std::string staged;
  std::vector<FollowedLink> followed_links;  ///< Outermost first.
  // Of a directory that is being listed, these two describe what it holds.
  Ancestors way;  ///< In the source. Its audience leaves out the limits that the copy above enforces already.
  Audience reach;  ///< Who might come this far in the copy.
};

/// Translates between the staged tree and the source. It touches no file system.
class TreeMap {
 public:
  /// Both must outlive the map.
  TreeMap(const std::vector<Operand>& operands, const Selection& selection);

  [[nodiscard]] const Operand& operand(const WalkPath& spot) const { return operands_[spot.operand]; }
  [[nodiscard]] std::string_view within_operand(const WalkPath& spot) const;
  /// The last link that was followed on the way, or else the operand. Below it, paths are as in the source.
  [[nodiscard]] FollowedLink innermost(const WalkPath& spot) const;
  [[nodiscard]] std::string real_path(const WalkPath& spot) const;

  /// False for what merely lies on the way to a path that --files-from lists.
  [[nodiscard]] bool is_chosen(const WalkPath& spot) const { return selection_.covers(within_operand(spot)); }
  [[nodiscard]] std::vector<std::string_view> listed_in(const WalkPath& folder) const {
    return selection_.listed_in(within_operand(folder));
  }
  /// Whether --exclude matches this very path. A lone operand is never left out.
  [[nodiscard]] bool excludes(const WalkPath& spot, bool is_directory) const;
  /// Whether the walk comes to this path, if it exists.
  [[nodiscard]] bool reaches(const WalkPath& spot, bool is_directory) const;
  /// Where the staged tree has `target`, as far as the way to `from` shows. One that does not exist has the
  /// place that it would have.
  [[nodiscard]] std::optional<std::string> staged_path(const WalkPath& from, const Resolved& target) const;

 private:
  const std::vector<Operand>& operands_;
  const Selection& selection_;
  std::map<std::string_view, std::uint32_t> operand_at_;  ///< By real path.
};

}  // namespace datastage
