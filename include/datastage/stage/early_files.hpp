#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "datastage/engine/source_io.hpp"
#include "datastage/schedule/sizing.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// The files that move while the walk goes on. The Store does not exist by then, so this remembers them for
/// it.
class EarlyFiles {
 public:
  /// Whether a file can move before the whole source is known. It must be small enough to be written at once
  /// by its own lane, have no other name, and need no wait before or after it is read.
  [[nodiscard]] static bool qualifies(const Entry& entry, const Sizing& sizing);

  /// For the main thread. All nodes take the same files.
  void take(const Entry& entry) { taken_.push_back(key_of(entry)); }
  /// For any thread.
  void note_written(const Entry& entry, const Status& status, std::span<const BlockDigest> blocks);

  /// Once all have been taken. Which of the entries they are.
  [[nodiscard]] std::vector<bool> find_among(const Manifest& entries);
  /// Once nothing moves any more. Tells the store which files are in the partial tree.
  void hand_over(Store& store);

 private:
  struct Written {
    Digest key = 0;
    CopyStamp stamp;
    std::uint16_t mode = 0;
    std::uint32_t first_digest = 0;
  };

  [[nodiscard]] static Digest key_of(const Entry& entry) {
    return digest_of(entry.path(), entry.version.state);
  }

  std::vector<Digest> taken_;
  std::mutex mutex_;
  std::deque<Written> written_;
  std::deque<Digest> digests_;
};

/// Moves early files from the source into the partial tree.
class EarlyIo final : public SourceIo {
 public:
  EarlyIo(Job& job, SourceReader& source, std::unique_ptr<const Share> share, const Target& target,
          ByteCounts& counts, PartialTree& partial, EarlyFiles& files)
      : SourceIo{job, source, *share, target, counts},
        own_share_{std::move(share)},
        partial_{partial},
        files_{files} {}

  void write(const Chunk& chunk, Extents extents, std::span<std::byte> slot, NodeId reader) override;

 private:
  std::unique_ptr<const Share> own_share_;
  PartialTree& partial_;
  EarlyFiles& files_;
};

}  // namespace datastage
