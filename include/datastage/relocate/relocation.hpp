#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sink/local_copy.hpp"
#include "datastage/sink/rewrite.hpp"
#include "datastage/walk/dataset.hpp"

// Working out, from a node's own files alone, how they must change. Nothing here writes.

namespace datastage {

/// A file on this node from which the source's bytes of an entry can be read.
struct Original {
  File file;
  const Rewrite* rewrite = nullptr;

  /// It throws Error where the file is damaged. The Original must outlive it.
  [[nodiscard]] Content content(const Entry& entry) const;
};

/// For any thread. Takes the index of a file's first name.
using OpenOriginal = std::function<Original(std::uint32_t, TreeCursor& published)>;

/// One lane's part.
struct Relocation {
  /// What turns the source into the relocated entry, by the index of a link or of a file's first name.
  /// Entries that stay exact are not here.
  std::map<std::uint32_t, Edits> edits;
  std::vector<std::string> warnings;

  /// Whether a copy that differs from its source by `rewrite` is relocated.
  [[nodiscard]] bool is_done(std::uint32_t index, const Rewrite* rewrite) const;
};

/// Collective over the world. A node whose lanes pass no `open` does nothing.
[[nodiscard]] Relocation find_relocation(Job& job, const Dataset& dataset, const LocalCopy& copy,
                                         const OpenOriginal& open);

}  // namespace datastage
