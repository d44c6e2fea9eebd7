#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "datastage/model/version.hpp"
#include "datastage/rules/access.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

/// The unit of hashing, resuming and splitting. It is part of the record's format.
constexpr std::uint64_t block_bytes = 256_KiB;
/// A copy that the node already has is read in pieces of this many blocks.
constexpr std::uint32_t blocks_per_local_read = 4_MiB / block_bytes;
/// A file up to this size is read by one rank, packed tightly, and goes through the page cache.
constexpr std::uint64_t small_file_bytes = 1_MiB;
/// Every node holds all entries in memory, so a larger source is refused.
constexpr std::uint64_t max_entries = 100'000'000;

/// Of an entry. It leaves room for the few bytes that the partial tree puts before a path.
constexpr std::size_t longest_path = PATH_MAX - 16;

/// A file, directory or link of the dataset. Its variable parts follow it in memory, so the bytes that the
/// walk writes are the bytes that travel and the bytes that a Manifest keeps.
struct Entry {
  static constexpr std::int16_t no_node = -1;

  std::uint64_t size = 0;
  std::uint64_t link_group = 0;  ///< Equal for the names of one file; 0 if it has only one.
  SourceVersion version;         ///< Of a file.
  std::int64_t mtime_seconds = 0;
  std::uint32_t mtime_nanoseconds = 0;
  std::uint32_t operand = 0;         ///< As Operand::index.
  std::uint32_t operand_parent = 0;  ///< As Operand::parent.
  std::uint32_t range_count = 0;
  gid_t group = any_group;        ///< As the copy is to have it.
  std::uint16_t mode = 0;         ///< Likewise.
  std::int16_t finder = no_node;  ///< A node that has looked it up, and so opens it a round trip sooner.
  std::uint16_t path_bytes = 0;
  std::uint16_t detail_bytes = 0;
  Kind kind = Kind::file;
  bool sparse : 1 = false;  ///< Only the listed ranges of blocks hold data.
  bool is_recent : 1 =
      false;  ///< It changed so shortly before the walk that a later change could keep its ctime.
  bool has_coarse_clock : 1 = false;   ///< Its ctime counts whole seconds.
  bool has_lagging_times : 1 = false;  ///< As in VolumeTraits.

  /// Appends this entry with its variable parts to `out`, whose size must be a multiple of 8.
  void append_to(std::string& out, std::string_view path, std::string_view detail = {},
                 std::span<const Range> data_blocks = {}) const;

  /// Within the staged tree: "" for its root, else "/a/b".
  [[nodiscard]] std::string_view path() const { return {text(), path_bytes}; }
  /// A link's text; for a file that was reached through a link, where it really is.
  [[nodiscard]] std::string_view detail() const { return {text() + path_bytes, detail_bytes}; }
  /// The entry and its variable parts.
  [[nodiscard]] std::string_view bytes() const {
    return {reinterpret_cast<const char*>(this),
            round_up(sizeof(Entry) + ranges().size_bytes() + path_bytes + detail_bytes, alignof(Entry))};
  }

  [[nodiscard]] Timestamp mtime() const { return {mtime_seconds, mtime_nanoseconds}; }
  [[nodiscard]] Permissions permissions() const { return {mode, group}; }
  [[nodiscard]] bool is_small() const { return size <= small_file_bytes; }

  /// The bytes of the file that a range of its blocks covers.
  [[nodiscard]] Range bytes_of(Range blocks) const {
    return {blocks.begin * block_bytes, std::min(blocks.end * block_bytes, size)};
  }
  /// Calls `visit` with each Range of blocks that holds data.
  void for_each_data_range(const auto& visit) const {
    if (!sparse && size > 0) visit(Range{0, divide_up(size, block_bytes)});
    for (const Range& blocks : ranges()) visit(blocks);
  }
  [[nodiscard]] std::uint64_t data_bytes() const {
    std::uint64_t total = 0;
    for_each_data_range([&](Range blocks) { total += bytes_of(blocks).size(); });
    return total;
  }

  /// If it is sparse, the blocks that hold data.
  [[nodiscard]] std::span<const Range> ranges() const {
    return {reinterpret_cast<const Range*>(this + 1), range_count};
  }

 private:
  [[nodiscard]] const char* text() const {
    return reinterpret_cast<const char*>(ranges().data() + range_count);
  }
};

/// An entry that is not in a Manifest, with its variable parts.
class OwnedEntry {
 public:
  OwnedEntry(const Entry& header, std::string_view path, std::span<const Range> data_blocks,
             std::string_view detail = {}) {
    header.append_to(bytes_, path, detail, data_blocks);
  }
  /// The same file at another path.
  OwnedEntry(const Entry& entry, std::string_view path) : OwnedEntry{entry, path, entry.ranges()} {}

  [[nodiscard]] const Entry& operator*() const { return *reinterpret_cast<const Entry*>(bytes_.data()); }
  [[nodiscard]] const Entry* operator->() const { return &**this; }

 private:
  std::string bytes_;
};

/// The error for a source or a list with more than `limit` entries.
[[nodiscard]] Error too_many_entries(std::uint64_t limit);

/// Calls `visit` with each entry that was appended to `bytes`.
void for_each_entry(std::string_view bytes, const auto& visit) {
  while (!bytes.empty()) {
    const Entry& entry = *reinterpret_cast<const Entry*>(bytes.data());
    visit(entry);
    bytes.remove_prefix(entry.bytes().size());
  }
}

/// The ranges of blocks that touch ascending ranges of bytes.
[[nodiscard]] std::vector<Range> blocks_covering(std::span<const Range> bytes);

}  // namespace datastage
