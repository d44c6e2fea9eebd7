#pragma once

#include "datastage/model/share.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/sys/thread_pool.hpp"

// Comparing a node's published tree with a lane's share, for the survey and for --verify.

namespace datastage {

using VisitIndex = std::function<void(std::uint32_t, TreeCursor&)>;

/// Calls `visit(index, published)` for each index below `count`, on `threads`. Neighbours share a cursor, in
/// runs of at most `longest_run`.
void for_each_published(ThreadPool& threads, const Workspace& workspace, std::size_t count,
                        const VisitIndex& visit, std::size_t longest_run = 256);

enum class Mismatch : std::uint8_t { none, missing, kind, link_text, size, hard_link, mtime, mode };

struct EntryMatch {
  Mismatch mismatch = Mismatch::none;  ///< The first that applies.
  Status found;
  std::string link_text;
};

/// Compares all but the content of an owned entry. An mtime may have been truncated by a coarse clock. That
/// of a directory is not compared, nor are the mtime and mode of a file's further names.
[[nodiscard]] EntryMatch compare_entry(const Manifest& entries, std::uint32_t index, TreeCursor& published);

/// Whether the copy of a sparse file reads as zeros wherever the source has no data.
[[nodiscard]] bool holes_are_zero(const Entry& entry, TreeCursor& published);

}  // namespace datastage
