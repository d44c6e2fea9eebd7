#include "datastage/stage/leftover.hpp"

#include "datastage/sink/unchanged.hpp"

namespace datastage {

bool Leftover::check(TreeCursor& published) {
  found = published.status(path).value_or(Status{});
  if (!is_unchanged(row, path, found, published)) return false;
  if (row.kind == Kind::directory) return true;
  row.stamp = stamp_of(found);
  row.mode = found.mode;
  return true;
}

bool is_as_before(const Status& now, const Status& earlier) {
  if (now.kind != earlier.kind || !now.is_same_file(earlier)) return false;
  if (now.kind == Kind::directory) return true;
  // Removing or replacing one name of a file changes the ctime of the others.
  return now.size == earlier.size && now.mtime == earlier.mtime && now.mode == earlier.mode &&
         (now.ctime == earlier.ctime || earlier.names > 1);
}

}  // namespace datastage
