#include "datastage/archive/archive_reader.hpp"

#include <archive_entry.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace datastage {
namespace {

constexpr std::int64_t tar_record_bytes = 512;

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

void note_holes(archive_entry* entry, Member& member) {
  if (member.size <= small_file_bytes || archive_entry_sparse_reset(entry) == 0) return;
  std::vector<Range> data;
  la_int64_t offset = 0;
  la_int64_t length = 0;
  while (archive_entry_sparse_next(entry, &offset, &length) == ARCHIVE_OK) {
    if (length > 0)
      data.push_back({static_cast<std::uint64_t>(offset), static_cast<std::uint64_t>(offset + length)});
  }
  member.is_sparse = true;
  member.sparse_blocks = blocks_covering(data);
}

Member member_of(archive_entry* entry) {
  const char* const path = archive_entry_pathname(entry);
  if (path == nullptr) throw Error{Exit::source, "the name of a member cannot be read"};
  Member member{.path = path,
                .kind = kind_of(archive_entry_filetype(entry)),
                .is_hard_link = archive_entry_hardlink(entry) != nullptr,
                .mode = static_cast<std::uint16_t>(archive_entry_perm(entry) & ALLPERMS),
                .mtime = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
  member.link_text =
      text_or_empty(member.is_hard_link ? archive_entry_hardlink(entry) : archive_entry_symlink(entry));
  if (member.kind == Kind::file && !member.is_hard_link) {
    member.size = std::max<la_int64_t>(archive_entry_size(entry), 0);
    note_holes(entry, member);
  }
  return member;
}

}  // namespace

ArchiveReader::ArchiveReader(ArchiveFormat format, const ArchiveInput& input, std::uint64_t size)
    : format_{format}, reader_{[this, input](std::uint64_t offset) {
        return decompressor_ ? decompressor_->next() : input(offset);
      }} {
  if (format == ArchiveFormat::zip) {
    // Only the directory at the end of a zip archive has the modes, and says which members are links.
    locale_.emplace();
    archive_read_support_format_zip_seekable(reader_.get());
    reader_.open(size);
    return;
  }
  if (format != ArchiveFormat::tar) decompressor_.emplace(format, input);
  archive_read_support_format_tar(reader_.get());
  reader_.open();
}

std::optional<Member> ArchiveReader::next() {
  archive_entry* entry = nullptr;
  const int result = archive_read_next_header(reader_.get(), &entry);
  // A name that libarchive cannot convert to the locale stays as its bytes, which is what tar does too.
  const bool is_about_charset =
      result == ARCHIVE_WARN && reader_.message().find("convert") != std::string_view::npos;
  reader_.check(is_about_charset ? ARCHIVE_OK : result);
  if (result == ARCHIVE_EOF) {
    require_proper_end();
    return std::nullopt;
  }
  data_ = {};
  data_offset_ = 0;
  has_data_ended_ = false;
  return member_of(entry);
}

void ArchiveReader::require_proper_end() {
  if (format_ == ArchiveFormat::zip) return;
  while (decompressor_ && !decompressor_->next().empty()) {
    // The checksum comes after the padding.
  }
  // libarchive also accepts a stream that stops between two members, without the zeros that mark the end.
  const std::int64_t marker_bytes =
      archive_filter_bytes(reader_.get(), 0) - archive_read_header_position(reader_.get());
  if (marker_bytes < tar_record_bytes) throw Error{Exit::source, "it is cut short"};
}

bool ArchiveReader::fetch_data() {
  if (has_data_ended_) return false;
  const void* bytes = nullptr;
  std::size_t count = 0;
  la_int64_t offset = 0;
  const int result = archive_read_data_block(reader_.get(), &bytes, &count, &offset);
  reader_.check(result);
  has_data_ended_ = result == ARCHIVE_EOF;
  data_ = {static_cast<const std::byte*>(bytes), has_data_ended_ ? 0 : count};
  data_offset_ = offset;
  return !has_data_ended_;
}

void ArchiveReader::read(std::span<std::byte> into, std::uint64_t offset) {
  while (!into.empty()) {
    while (data_.empty() && fetch_data()) {
    }
    if (!data_.empty() && data_offset_ < offset)
      throw Error{Exit::source, "a member's map of holes is damaged"};

    const std::size_t hole_bytes = data_.empty() ? into.size() : std::min(data_offset_ - offset, into.size());
    std::memset(into.data(), 0, hole_bytes);
    const std::size_t data_bytes = std::min(data_.size(), into.size() - hole_bytes);
    std::copy_n(data_.data(), data_bytes, into.data() + hole_bytes);

    data_ = data_.subspan(data_bytes);
    data_offset_ += data_bytes;
    into = into.subspan(hole_bytes + data_bytes);
    offset += hole_bytes + data_bytes;
  }
}

std::uint64_t ArchiveReader::finish_member() {
  while (fetch_data()) {
    // A zip member's checksum is compared at its end.
  }
  return archive_filter_bytes(reader_.get(), 0);
}

}  // namespace datastage
