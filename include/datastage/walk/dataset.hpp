#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datastage/comm/problems.hpp"
#include "datastage/model/operand_table.hpp"
#include "datastage/rules/selection.hpp"
#include "datastage/source/source.hpp"

namespace datastage {

enum class Links : std::uint8_t { follow_outward, follow_all, keep_all };

/// What the command line says about the source.
struct SourceOptions {
  std::vector<std::string> operands;
  bool recursive = false;
  Links links = Links::follow_outward;
  std::vector<std::string> excludes;
  std::optional<std::string> files_from;
  bool unpack = false;  ///< The operands are archives, and their members are what is staged.
  std::uint32_t strip_components = 0;
};

/// What is to be walked, and the storage that holds it. Of a --files-from list, be it the selection's or the
/// operands', only each node's leader holds the names.
struct Dataset {
  std::unique_ptr<Source> source;
  OperandTable operands;
  Selection selection;
  /// The origins that a record of version 1 has for these operands, with these filters and with none.
  std::array<Digest, 2> version_1_origins{};
  bool is_list_dropped = false;
  bool holds_archives = false;  ///< The entries are members of the operands, and have no path in the source.
  /// Under --from, the source's paths lead to other files on this node, or to none.
  bool is_on_other_node = false;

  /// Whether its paths are those of this node's file systems, so that they can lead to the destination.
  [[nodiscard]] bool is_mounted_here() const { return source->is_mounted() && !is_on_other_node; }

  /// The operand's real path, after the source's prefix.
  [[nodiscard]] std::string location_of(const Operand& operand) const {
    return source->prefix() + operand.real;
  }
  /// As Row::origin.
  [[nodiscard]] Digest origin_of(const Operand& operand) const { return digest_of(location_of(operand)); }
  /// Whether a row with this origin came from the operand.
  [[nodiscard]] bool is_origin(Digest origin, const Operand& operand) const {
    return origin == origin_of(operand) || std::ranges::count(version_1_origins, origin) > 0;
  }

  /// Frees the names of a list, which can take as much memory as a lane's entries.
  void drop_list() {
    is_list_dropped = true;
    operands.drop_rows();
    if (selection.has_list()) selection.drop_list();
  }
};

/// The error for the operands or entries that could not be read.
[[nodiscard]] Error unreadable(const Problems& errors);

}  // namespace datastage
