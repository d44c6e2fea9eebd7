#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "datastage/model/entry.hpp"
#include "datastage/source/source.hpp"

namespace datastage {

/// Whether a change that is made now could leave `ctime` as it is, for all that this host can tell.
[[nodiscard]] bool is_recent(Timestamp ctime);

[[nodiscard]] inline bool may_be_sparse(const Status& file) {
  return file.size > small_file_bytes && file.allocated_bytes < file.size;
}

/// Finds out what the walk needs to know about regular files. Threads may share it.
class FileExaminer {
 public:
  FileExaminer(Source& source, bool trust_holes) : source_{source}, trust_holes_{trust_holes} {}

  /// Fills in the entry's size, version and hard links. If it is sparse, returns the blocks that hold data.
  [[nodiscard]] std::vector<Range> examine(const std::string& path, const Status& status, Digest ancestry,
                                           Entry& entry);

 private:
  void confirm_empty(const std::string& path, Digest state, const VolumeTraits& volume);
  /// The blocks that hold data, if the copy is to have holes.
  [[nodiscard]] std::optional<std::vector<Range>> data_blocks(const std::string& path, const Status& status,
                                                              const VolumeTraits& volume);
  [[nodiscard]] std::uint64_t link_group(const std::string& path, const Status& status);
  [[nodiscard]] Digest digest_content(const std::string& path, const Status& status);

  Source& source_;
  bool trust_holes_;
  std::mutex mutex_;
  std::map<std::uint64_t, Digest> volume_ids_;  ///< By this host's device number.
};

}  // namespace datastage
