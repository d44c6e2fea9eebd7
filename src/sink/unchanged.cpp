#include "datastage/sink/unchanged.hpp"

#include <unistd.h>

#include "datastage/sink/attributes.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

bool has_content_of(const Row& row, std::string_view path, TreeCursor& tree) try {
  const File copy = tree.open(path, O_RDONLY);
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

/// Nothing if only the file's content can tell.
std::optional<bool> is_unchanged_by_status(const Row& row, const Status& found) {
  static const uid_t user = geteuid();
  const CopyStamp stamp = stamp_of(found);
  if (found.kind != row.kind || found.owner != user || !stamp.may_be_same_file(row.stamp)) return false;
  if (row.kind == Kind::directory || stamp.is_untouched_since(row.stamp)) return true;
  if (!is_stored_form_of(found.mtime, row.mtime())) return false;
  if (row.kind != Kind::file) return true;
  const bool has_mode = row.mode == Row::unknown_mode || row.mode == found.mode;
  if (!has_mode || found.size != row.size) return false;
  return std::nullopt;
}

}  // namespace

bool is_unchanged(const Row& row, std::string_view path, const Status& found, TreeCursor& tree) {
  const auto verdict = is_unchanged_by_status(row, found);
  return verdict ? *verdict : has_content_of(row, path, tree);
}

bool seems_unchanged(const Row& row, std::string_view path, const Status& found, TreeCursor& tree) {
  if (row.stamp.change == 0) return is_unchanged_by_status(row, found).value_or(true);
  return is_unchanged(row, path, found, tree);
}

}  // namespace datastage
