#pragma once

#include <string>
#include <vector>

#include "datastage/model/entry.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {

/// A SOURCE of the command line.
struct Operand {
  std::string typed;
  std::string name;    ///< What cp calls it inside a directory: "/data", or "" for "data/.".
  std::string staged;  ///< Its path within the staged tree: "" if it is the only one, else `name`.
  std::string real;    ///< Absolute and free of links.
  Kind kind = Kind::file;

  /// Whether it was typed as "SOURCE/.", which adds its content to DEST and does not claim DEST as its copy.
  [[nodiscard]] bool is_merged() const { return name.empty(); }
};

/// An entry's path below its operand.
[[nodiscard]] inline std::string_view below_operand(const std::vector<Operand>& operands,
                                                    const Entry& entry) {
  return entry.path().substr(operands[entry.operand].staged.size());
}

/// Where an entry is in the source.
[[nodiscard]] inline std::string source_path(const std::vector<Operand>& operands, const Entry& entry) {
  if (entry.kind == Kind::file && !entry.detail().empty()) return std::string{entry.detail()};
  const std::string_view rest = below_operand(operands, entry);
  const std::string& real = operands[entry.operand].real;
  return rest.empty() ? real : joined(real, rest.substr(1));
}

/// An entry's path, starting as the user typed it.
[[nodiscard]] inline std::string typed_path(const std::vector<Operand>& operands, const Entry& entry) {
  const std::string_view rest = below_operand(operands, entry);
  const std::string& typed = operands[entry.operand].typed;
  return rest.empty() ? typed : joined(typed, rest.substr(1));
}

/// Throws Error if different operands would get one name, unless they are directories, which cp merges.
void refuse_clashes(const std::vector<Operand>& operands);
/// Whether operands are merged.
[[nodiscard]] bool operands_overlap(const std::vector<Operand>& operands);

}  // namespace datastage
