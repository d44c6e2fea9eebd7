#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "datastage/model/share.hpp"
#include "datastage/sys/mapping.hpp"

// What a node remembers about its copy. docs/guarantees.md gives the format.

namespace datastage {

struct BlockDigest {
  std::uint64_t key = 0;
  Digest digest = 0;
};

/// Identifies a block of one version of one file.
[[nodiscard]] std::uint64_t block_key(const Entry& entry, std::uint64_t block);

/// An entry that an earlier run staged.
struct Listed {
  Kind kind = Kind::file;
  std::uint64_t size = 0;
  Timestamp mtime;
  std::string_view path;

  /// Whether what was `found` at that path is still as it was staged.
  [[nodiscard]] bool describes(const std::optional<Status>& found) const;
};

/// What is the same for all lanes' files of a record.
struct RecordStamp {
  std::uint32_t lanes = 0;
  Digest request = 0;  ///< Of the sources and the options that choose among them.
  Digest listing = 0;  ///< Of the paths that came of it.
};

/// The record of the last good run: one file per lane, mapped, so the node's ranks share the memory.
class Record {
 public:
  enum class State : std::uint8_t { absent, damaged, valid };

  Record() = default;
  /// Looks first in the file of `lane`, which holds the answer unless the layout has changed.
  Record(const File& state_directory, std::size_t lane);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const RecordStamp& stamp() const { return stamp_; }
  /// When that run ended. Whatever has a later ctime was touched since.
  [[nodiscard]] Timestamp sealed() const { return sealed_; }
  [[nodiscard]] Digest digest(std::uint64_t key) const;
  /// In the same order on every rank.
  void for_each_listed(const std::function<void(const Listed&)>& visit) const;

 private:
  struct Part {
    Mapping mapping;
    std::span<const BlockDigest> digests;
    std::string_view listing;
  };
  [[nodiscard]] bool load(const File& directory);

  State state_ = State::absent;
  RecordStamp stamp_;
  Timestamp sealed_;
  std::size_t lane_ = 0;
  std::vector<Part> parts_;
};

/// Writes one lane's file of the next record. `digests` has one element for each block of `share`.
void write_record(const File& partial, std::size_t lane, const RecordStamp& stamp, const Share& share,
                  std::span<const Digest> digests);

/// The digests of the blocks that one rank has written so far. It is never synced and never trusted: a run
/// that resumes hashes each block again. Threads may share it.
class Journal {
 public:
  Journal(const File& partial, std::size_t lane);
  void append(std::span<const BlockDigest> blocks);

  /// All lanes' journals in `partial`, sorted for find_digest().
  [[nodiscard]] static std::vector<BlockDigest> load(const File& partial);

 private:
  File file_;
  std::atomic<std::uint64_t> size_{0};
};

/// unknown_digest if `key` is not there.
[[nodiscard]] Digest find_digest(std::span<const BlockDigest> sorted, std::uint64_t key);

}  // namespace datastage
