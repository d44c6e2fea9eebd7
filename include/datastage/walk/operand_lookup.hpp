#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/walk/dataset.hpp"
#include "datastage/walk/walkers.hpp"

namespace datastage {

/// Finds an operand as it was typed. Throws Error if it is not there.
[[nodiscard]] Operand look_up(Source& source, const std::string& typed, Links links);

/// Fills rank 0's OperandTable. The methods stand in the order in which they are called.
///
/// What a typed path means is for rank 0 to say, since other nodes may have other working directories. So it
/// resolves the parent directories, and the walkers only look up names in those. Where a walker fails, rank 0
/// tries again, and only its own errors count.
class OperandLookup {
 public:
  OperandLookup(const Walkers& walkers, Links links, OperandTable& table)
      : walkers_{walkers}, links_{links}, table_{table} {}

  /// On rank 0. Takes all operands, and looks up those that every rank is to hold.
  void look_up_first(Source& source, PathList typed);
  /// Collective over the world. Looks up the others of `count` operands, a bounded number at a time.
  void look_up_further(Source& source, std::uint32_t count);
  /// On rank 0. Throws Error if any operand could not be read.
  void finish();

 private:
  void resolve_parents(Source& source);
  /// The lookups for these operands, packed, by walker.
  [[nodiscard]] std::vector<std::string> requests_for(Range operands) const;
  [[nodiscard]] std::string answer(Source& source, std::string_view requests) const;
  /// Adds the operands to the table. Those for which `answers` has nothing are looked up here.
  void add(Source& source, Range operands, std::string_view answers);

  const Walkers& walkers_;
  Links links_;
  OperandTable& table_;
  PathList typed_;
  std::vector<std::string> real_parents_;  ///< By their ids in `typed_`. Empty for one that was not found.
  Problems errors_;
};

}  // namespace datastage
