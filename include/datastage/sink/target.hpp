#pragma once

#include <optional>
#include <string>

#include "datastage/model/operand.hpp"
#include "datastage/rules/destination.hpp"

namespace datastage {

/// Where the staged tree goes on this node.
struct Target {
  std::string path;   ///< Of its root: absolute, with no link above it.
  std::string shown;  ///< The same, as the user wrote it.
  /// The hidden directory for the lock, the record and unfinished files. It lies beside the tree; only where
  /// that is another file system or not writable, or the root just holds several operands, does it lie
  /// inside.
  std::string state;
  /// If DEST became the copy only because no directory was there, the names of its SOURCE, each ended by NUL.
  /// A later run must know.
  std::string copy_of;
  /// Under --from, this is SOURCE itself. Nothing is written on this node, not even a state directory.
  bool is_original = false;

  [[nodiscard]] std::string shown_path(std::string_view staged) const { return extended(shown, staged); }
};

/// Of the entry itself, even if that is a link. Nothing if it cannot be looked up.
[[nodiscard]] std::optional<Status> own_status(std::string_view path);

/// Whether the owner is this user, or root, who may own the directories that a site provides.
[[nodiscard]] bool is_trusted_owner(uid_t owner);

/// Where `destination` is, as in Target::path. A link to a directory stands for that directory, and any other
/// link for itself.
[[nodiscard]] std::string real_destination(const std::string& destination);

/// The state directory of the tree at `path`, and the one that it has if it holds several operands.
[[nodiscard]] std::string state_directory_of(const std::string& path);
[[nodiscard]] std::string state_directory_inside(const std::string& path);

/// If a state directory that lies beside its tree can have this name, what stands for the tree in it.
[[nodiscard]] std::optional<std::string_view> stem_of_state(std::string_view name);
/// What stands for a tree whose own name is too long for that.
[[nodiscard]] std::string short_stem_for(std::string_view name);

/// `source_names` is as Target::copy_of.
[[nodiscard]] DestinationStatus look_at(const std::string& destination, const std::string& source_names,
                                        const Operand& first_operand);

[[nodiscard]] Target make_target(const std::string& destination, bool inside, const Operand& first_operand,
                                 std::size_t operand_count);

/// Who might come as far as the root of the tree.
[[nodiscard]] Audience reach_of(const Target& target);

/// Throws Error if DEST or the root of the tree is another user's, in a place where anyone could have made
/// it.
void refuse_planted_destination(const std::string& destination, const Target& target);

/// Throws Error if the operand lies in the state directory, or its copy would lie on or in the operand or
/// overwrite it from above. `thorough` sees through links and bind mounts too, at the cost of a few lookups.
void refuse_self_copy(const Target& target, const Operand& operand, bool thorough);

}  // namespace datastage
