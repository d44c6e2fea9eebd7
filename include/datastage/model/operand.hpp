#pragma once

#include <cstdint>
#include <string>

#include "datastage/model/entry.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {

/// A SOURCE of the command line, or a line of a --files-from list that stands in for one.
struct Operand {
  std::string typed;
  std::string name;    ///< What cp calls it inside a directory: "/data", or "" for "data/.".
  std::string staged;  ///< Its path within the staged tree: "" if it is the only one, else `name`.
  std::string real;    ///< Absolute and free of links.
  Kind kind = Kind::file;
  std::uint32_t index = 0;   ///< Its position among the operands.
  std::uint32_t parent = 0;  ///< The id of its directory in the OperandTable.

  /// Whether it was typed as "SOURCE/.", which adds its content to DEST and does not claim DEST as its copy.
  [[nodiscard]] bool is_merged() const { return name.empty(); }
  /// Whether its real path ends in another name, as when it was typed as a link.
  [[nodiscard]] bool is_renamed() const { return name_of(real) != name_of(name); }

  /// A path of the staged tree at or below this operand, less the operand's own: "" or "/a/b".
  [[nodiscard]] std::string_view within(std::string_view staged_path) const {
    return staged_path.substr(staged.size());
  }

  void pack_into(std::string& out) const { pack(out, typed, name, staged, real, kind, index, parent); }
  void unpack_from(Unpacker& unpack) { unpack(typed, name, staged, real, kind, index, parent); }
};

/// `root` followed by `rest`, which is "" or starts with a slash.
[[nodiscard]] inline std::string extended(std::string_view root, std::string_view rest) {
  return rest.empty() ? std::string{root} : joined(root, rest.substr(1));
}

}  // namespace datastage
