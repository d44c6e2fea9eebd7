#include "datastage/sink/record.hpp"

#include <fmt/core.h>

#include <ctime>

#include "datastage/sink/record_format.hpp"

namespace datastage {
namespace {

/// A frame ends with the first row that takes it past this size. Each frame has its own checksum, so a record
/// is written and read without being held whole.
constexpr std::uint64_t frame_bytes = 1_MiB;

struct FrameHeader {
  std::uint64_t bytes = 0;  ///< 0 ends the file.
  Digest checksum = 0;
};

bool read_value(const File& file, Plain auto& value, std::uint64_t offset) {
  return file.read(std::as_writable_bytes(std::span{&value, 1}), offset) == sizeof value;
}

std::optional<RecordHeader> read_header(const File& file) {
  RecordHeader header;
  const bool is_whole = file.status().kind == Kind::file && read_value(file, header, 0);
  return is_whole && header.magic == RecordHeader{}.magic && header.lanes > 0 ? std::optional{header}
                                                                              : std::nullopt;
}

bool read_frames(const File& file, const RecordHeader& expected, const VisitRow& visit) {
  const auto header = read_header(file);
  if (!header || header->version != expected.version || header->lanes != expected.lanes) return false;
  std::string rows;
  FrameHeader frame;
  for (std::uint64_t offset = sizeof(RecordHeader); read_value(file, frame, offset);
       offset += sizeof frame + frame.bytes) {
    if (frame.bytes > 2 * frame_bytes) return false;
    rows.resize(frame.bytes);
    if (file.read(std::as_writable_bytes(std::span{rows}), offset + sizeof frame) != frame.bytes) {
      return false;
    }
    if (digest_of(rows) != frame.checksum) return false;
    if (rows.empty()) return true;
    for (Unpacker unpack{rows}; !unpack.empty();) {
      Row row;
      std::string_view path;
      unpack(row, path);
      visit(row, path);
    }
  }
  return false;
}

}  // namespace

CopyStamp stamp_of(const Status& status) {
  // On a clock of whole seconds, a further change within this second would not show.
  const bool may_change_unseen = status.ctime.nanoseconds == 0 && status.ctime.seconds >= std::time(nullptr);
  return {tag_of(packed(status.inode, status.birth)),
          may_change_unseen ? 0 : tag_of(packed(status.ctime, status.mtime, status.size))};
}

Digest content_term(std::uint64_t size, std::uint64_t block, Digest digest) {
  static const std::string zeros(block_bytes, '\0');
  static const Digest of_zero_block = digest_of(zeros);
  if (size > small_file_bytes) {
    const std::uint64_t length = std::min(block_bytes, size - block * block_bytes);
    const Digest of_zeros =
        length == block_bytes ? of_zero_block : digest_of(std::string_view{zeros}.substr(0, length));
    if (digest == of_zeros) return 0;
  }
  return digest_of(packed(block, digest));
}

File open_lane_file(const File& record, std::size_t lane, int flags) {
  return {record, fmt::format("lane.{}", lane), flags | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR};
}

RowWriter::RowWriter(const File& record, std::size_t lane, std::size_t lanes)
    : file_{open_lane_file(record, lane, O_WRONLY | O_CREAT | O_EXCL)}, size_{sizeof(RecordHeader)} {
  const RecordHeader header{.lanes = static_cast<std::uint32_t>(lanes)};
  file_.write(std::as_bytes(std::span{&header, 1}), 0);
}

void RowWriter::add(const Row& row, std::string_view path) {
  pack(frame_, row, path);
  if (frame_.size() >= frame_bytes) write_frame();
}

void RowWriter::write_frame() {
  const std::string framed = packed(FrameHeader{frame_.size(), digest_of(frame_)}) + frame_;
  file_.write(std::as_bytes(std::span{framed}), size_);
  size_ += framed.size();
  frame_.clear();
}

void RowWriter::close() {
  if (!frame_.empty()) write_frame();
  write_frame();
  file_.sync();
  file_.close();
}

bool read_rows(const File& record, std::size_t lane, std::size_t lanes, const VisitRow& visit) try {
  const auto header = read_header(open_lane_file(record, 0, O_RDONLY));
  if (!header || header->version > RecordHeader{}.version) return false;
  if (header->version == 1) return read_version_1(record, header->lanes, lane, lanes, visit);
  bool intact = true;
  for (std::size_t part = lane; part < header->lanes; part += lanes) {
    intact &= read_frames(open_lane_file(record, part, O_RDONLY), *header, visit);
  }
  return intact;
} catch (const Error& error) {
  // Any other error says that the disk is failing, not that the record is of no use.
  if (!is_out_of_reach(error.code())) throw;
  return false;
}

}  // namespace datastage
