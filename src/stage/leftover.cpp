#include "datastage/stage/leftover.hpp"

#include <unistd.h>

#include "datastage/engine/source_reader.hpp"
#include "datastage/sink/attributes.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

bool has_content_of(const Row& row, std::string_view path, TreeCursor& published) try {
  const File copy = published.open(path, O_RDONLY);
  const std::vector whole{Range{0, row.size}};
  Digest content = 0;
  for (const Range& blocks :
       blocks_covering(row.size > small_file_bytes ? copy.data_ranges(row.size) : whole)) {
    for (std::uint64_t block = blocks.begin; block < blocks.end; ++block) {
      const auto buffer = thread_scratch(block_bytes);
      content +=
          content_term(row.size, block, digest_of(buffer.first(copy.read(buffer, block * block_bytes))));
    }
  }
  return content == row.content;
} catch (const Error&) {
  return false;
}

}  // namespace

bool Leftover::check(TreeCursor& published) {
  found = published.status(path).value_or(Status{});
  const CopyStamp stamp = stamp_of(found);
  if (found.kind != row.kind || found.owner != geteuid() || !stamp.may_be_same_file(row.stamp)) return false;
  if (row.kind == Kind::directory || stamp.is_untouched_since(row.stamp)) return true;
  if (!is_stored_form_of(found.mtime, row.mtime())) return false;
  if (row.kind == Kind::file) {
    const bool has_mode = row.mode == Row::unknown_mode || row.mode == found.mode;
    if (!has_mode || found.size != row.size || !has_content_of(row, path, published)) return false;
  }
  row.stamp = stamp;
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
