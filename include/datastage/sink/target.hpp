#pragma once

#include <string>
#include <vector>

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
  /// The SOURCE, if DEST became its copy only because no directory was there. A later run must know.
  std::string copy_of;

  [[nodiscard]] std::string shown_path(std::string_view staged) const {
    return staged.empty() ? shown : joined(shown, staged.substr(1));
  }
};

[[nodiscard]] Sighting look_at(const std::string& destination, const std::string& source_id,
                               const Operand& first_operand);

[[nodiscard]] Target make_target(const std::string& destination, bool inside,
                                 const std::vector<Operand>& operands);

/// Throws Error if an operand's copy would lie on or in the operand, or overwrite it from above. `thorough`
/// sees through links and bind mounts too, for a stat of each operand.
void refuse_self_copy(const Target& target, const std::vector<Operand>& operands, bool thorough);

}  // namespace datastage
