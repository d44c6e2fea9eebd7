#pragma once

#include <functional>
#include <span>

#include "datastage/model/share.hpp"

// What a node remembers about the entries of its copy. docs/guarantees.md gives the format.

namespace datastage {

/// Tells whether a copy is still the one that was seen earlier. A tag of 0 is unknown.
struct CopyStamp {
  std::uint32_t identity = 0;  ///< Differs for another file.
  std::uint32_t change = 0;    ///< Differs once anything about the file has changed.
  bool operator==(const CopyStamp&) const = default;

  [[nodiscard]] bool may_be_same_file(const CopyStamp& earlier) const {
    return earlier.identity == 0 || earlier.identity == identity;
  }
  [[nodiscard]] bool is_untouched_since(const CopyStamp& earlier) const {
    return change != 0 && *this == earlier;
  }
};

[[nodiscard]] CopyStamp stamp_of(const Status& status);

/// An entry as a run left it. A record stores these bytes, followed by the path.
struct Row {
  static constexpr std::uint16_t unknown_mode = UINT16_MAX;
  /// datastage made the entry. Otherwise it was there already, and is the user's.
  static constexpr std::uint8_t written = 1;
  /// Its operand was typed as "SOURCE/.".
  static constexpr std::uint8_t merged = 2;

  std::uint64_t size = 0;  ///< Of a file.
  SourceVersion version;   ///< Of the source file.
  Digest content = 0;      ///< The sum of content_term() over a file's blocks.
  Digest origin = 0;       ///< Of the operand's location.
  CopyStamp stamp;
  std::int64_t mtime_seconds = 0;
  std::uint32_t mtime_nanoseconds = 0;
  std::uint16_t mode = unknown_mode;
  Kind kind = Kind::file;
  std::uint8_t flags = 0;

  [[nodiscard]] Timestamp mtime() const { return {mtime_seconds, mtime_nanoseconds}; }
  [[nodiscard]] bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
};
static_assert(sizeof(Row) == 64 && std::has_unique_object_representations_v<Row>);

/// What a block with this digest adds to the content of a file of `size` bytes. Holes add nothing.
[[nodiscard]] Digest content_term(std::uint64_t size, std::uint64_t block, Digest digest);

/// Writes one lane's rows into the directory of a record.
class RowWriter {
 public:
  RowWriter(const File& record, std::size_t lane, std::size_t lanes);

  void add(const Row& row, std::string_view path);
  /// Makes the file complete and durable.
  void close();

 private:
  void write_frame();

  File file_;
  std::string frame_;
  std::uint64_t size_ = 0;
};

using VisitRow = std::function<void(const Row&, std::string_view path)>;

/// Reads the part of a record that falls to `lane` of `lanes`, whatever number of lanes wrote it. Returns
/// false if it is damaged or of an unknown version; the rows that were visited are good even so.
[[nodiscard]] bool read_rows(const File& record, std::size_t lane, std::size_t lanes, const VisitRow& visit);

}  // namespace datastage
