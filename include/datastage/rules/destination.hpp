#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "datastage/model/operand.hpp"

// cp's rules for the last operand, extended to nodes that may disagree about what exists.

namespace datastage {

/// How the command line spoke of the destination.
enum class Form : std::uint8_t {
  guess,      ///< SOURCE... DEST
  directory,  ///< -t DIRECTORY
  exact,      ///< -T SOURCE DEST
};

/// What one node finds at DEST.
struct DestinationStatus {
  bool exists = false;
  bool is_directory = false;
  bool recorded_as_copy = false;       ///< An earlier run made DEST the copy of this SOURCE.
  bool recorded_as_directory = false;  ///< An earlier run put this SOURCE inside DEST.
};

/// Whether the operands go inside DEST, rather than the only one becoming DEST.
/// Throws Error if the nodes, whose names are `hosts`, leave that open or cp would refuse.
[[nodiscard]] bool goes_inside(Form form, const std::string& destination, const Operand& first_operand,
                               std::size_t operand_count, std::span<const DestinationStatus> statuses,
                               std::span<const std::string> hosts);

}  // namespace datastage
