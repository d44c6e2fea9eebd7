#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "datastage/model/version.hpp"
#include "datastage/sys/file.hpp"

namespace datastage {

/// The digest of one block of one version of a source file.
struct BlockDigest {
  SourceVersion version;
  std::uint64_t block = 0;
  Digest digest = 0;
};
static_assert(sizeof(BlockDigest) == 32);

/// A file of BlockDigests: one lane's part of a record, or the journal of what a rank has written so far.
/// It needs no checksum and no sync, because it is only ever compared with the hash of real bytes.
/// Threads may share it.
class BlockLog {
 public:
  static constexpr std::string_view of_record = "blocks.";
  static constexpr std::string_view journal = "journal.";

  /// `prefix` is one of those two.
  BlockLog(const File& directory, std::string_view prefix, std::size_t lane);
  void append(std::span<const BlockDigest> blocks);

  /// The logs in `directory`, with those of `first_lane` first.
  [[nodiscard]] static std::vector<std::string> names_in(const File& directory, std::size_t first_lane = 0);
  static void read(const File& directory, const std::string& name,
                   const std::function<void(const BlockDigest&)>& visit);

 private:
  File file_;
  std::atomic<std::uint64_t> size_{0};
};

}  // namespace datastage
