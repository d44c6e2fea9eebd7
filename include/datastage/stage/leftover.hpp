#pragma once

#include "datastage/rules/leftovers.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/sink/tree.hpp"

namespace datastage {

/// An entry that an earlier run wrote, that is unchanged since, and that this run does not stage.
struct Leftover {
  Row row;
  std::string path;
  Status found;  ///< At the survey.
  Absence absence = Absence::left_out;
  Fate fate = Fate::keep;
  bool is_in_the_way = false;  ///< An entry of another kind takes its place, or that of a directory above it.
  bool is_overwritten = false;  ///< The entry takes its very place.
  bool is_gone = false;

  [[nodiscard]] bool is_to_be_removed() const { return fate == Fate::remove && !is_overwritten; }
  /// Looks at what is there, and fills in `found`. Returns whether it is still what the row describes. A file
  /// that has been touched is read to find out.
  [[nodiscard]] bool check(TreeCursor& published);
};

/// Whether an entry is still as it was `earlier` in this run.
[[nodiscard]] bool is_as_before(const Status& now, const Status& earlier);

}  // namespace datastage
