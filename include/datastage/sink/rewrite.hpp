#pragma once

#include <map>

#include "datastage/model/edits.hpp"
#include "datastage/model/entry.hpp"

// The entries that --relocate has changed. A record keeps their edits, so a later run can read the source's
// bytes out of such a copy: to compare them, to forward them, or to restore the entry.

namespace datastage {

/// How the copy of a file, or the text of a link, differs from its source.
struct Rewrite {
  Edits edits;
  Digest content = 0;          ///< Of the copy, as in Row.
  std::uint32_t identity = 0;  ///< Of the copy, as in CopyStamp.
};

/// By the index of a file's first name, or of a link.
class Rewrites {
 public:
  void add(std::uint32_t index, Rewrite rewrite) { by_entry_.insert_or_assign(index, std::move(rewrite)); }
  /// Null for an exact copy.
  [[nodiscard]] const Rewrite* find(std::uint32_t index) const {
    const auto found = by_entry_.find(index);
    return found == by_entry_.end() ? nullptr : &found->second;
  }

 private:
  std::map<std::uint32_t, Rewrite> by_entry_;
};

// In these, a null `rewrite` stands for an exact copy.

[[nodiscard]] std::uint64_t size_of_copy(const Entry& file, const Rewrite* rewrite);
[[nodiscard]] std::string text_of_copy(const Entry& link, const Rewrite* rewrite);
/// The version in a copy's row. That of a rewritten copy proves nothing to a run that lacks the edits.
[[nodiscard]] SourceVersion version_of_copy(const Entry& entry, const Rewrite* rewrite);
/// The source's bytes, as far as the copy is intact. `copy` must outlive the result.
[[nodiscard]] Content original_in(const File& copy, const Rewrite* rewrite);

/// Writes one lane's rewrites into the directory of a record, and makes them durable.
void write_rewrites(const File& record, std::size_t lane,
                    const std::map<std::string_view, const Rewrite*>& by_path);

using VisitRewrite = std::function<void(const Rewrite&, std::string_view path)>;

/// Reads those of all lanes. It skips a lane's file that is damaged.
void read_rewrites(const File& record, const VisitRewrite& visit);

}  // namespace datastage
