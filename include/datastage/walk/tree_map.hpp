#pragma once

#include <memory>
#include <optional>

#include "datastage/model/operand_table.hpp"
#include "datastage/rules/selection.hpp"
#include "datastage/walk/ancestors.hpp"
#include "datastage/walk/resolve.hpp"

namespace datastage {

/// A link that was followed, so that its target takes its place in the staged tree.
struct FollowedLink {
  std::string staged;     ///< The link's path in the staged tree.
  std::string directory;  ///< The real directory that holds the link.
  std::string target;     ///< The real path that it leads to.
};

/// A path of the staged tree, with what the walk has learnt from the directories and links above it.
struct WalkPath {
  std::shared_ptr<const Operand> operand;
  std::string staged;
  bool is_covered = true;                    ///< As in Selection.
  std::vector<FollowedLink> followed_links;  ///< Outermost first.
  // Of a directory that is being listed, these two describe what it holds.
  Ancestors ancestors;  ///< In the source. Their audience leaves out limits that the copy above enforces.
  Audience reach;       ///< Who might come this far in the copy.

  /// The staged path of the innermost followed link, or else of the operand. Below it, paths are as in the
  /// source.
  [[nodiscard]] const std::string& staged_root() const;
  [[nodiscard]] std::string real_path() const;

  void pack_into(std::string& out) const;
  void unpack_from(Unpacker& unpack);
};

/// Says what the staged tree has of the source, and where. It touches no file system.
class TreeMap {
 public:
  /// Both must outlive the map.
  TreeMap(const OperandTable& operands, const Selection& selection)
      : operands_{operands}, selection_{selection} {}

  /// Whether --exclude matches this very path. A lone operand is never left out.
  [[nodiscard]] bool excludes(const Operand& operand, std::string_view staged, bool is_directory) const;

  // These may throw ListNotHeld on a rank that is not a leader.
  /// Whether the walk comes to this path, if it exists.
  [[nodiscard]] bool reaches(const Operand& operand, std::string_view staged, bool is_directory) const;
  /// Where the staged tree has `target`: in an operand, or in what a link above `from` has brought in.
  /// A target that does not exist has the place that it would have.
  [[nodiscard]] std::optional<std::string> staged_path(const WalkPath& from, const Resolved& target) const;

 private:
  const OperandTable& operands_;
  const Selection& selection_;
};

}  // namespace datastage
