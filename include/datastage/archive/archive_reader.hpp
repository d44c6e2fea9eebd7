#pragma once

#include <clocale>
#include <cstdint>
#include <optional>
#include <span>

#include "datastage/archive/decompressor.hpp"
#include "datastage/archive/libarchive.hpp"
#include "datastage/archive/member.hpp"

namespace datastage {

/// Has this thread use UTF-8, without which libarchive drops the Unicode names of a zip archive.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  Handle<std::remove_pointer_t<locale_t>, freelocale> own_{newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)};
  locale_t previous_ = uselocale(own_.get());
};

/// Goes through the members of an archive. It is for the thread that makes it. If the archive is damaged or
/// cut short, it throws Error with Exit::source and a text that calls the archive "it".
class ArchiveReader {
 public:
  /// `size` is that of the input.
  ArchiveReader(ArchiveFormat format, const ArchiveInput& input, std::uint64_t size);

  /// The next member, without its digests. There is none once the whole archive has proved intact.
  [[nodiscard]] std::optional<Member> next();

  /// Fills the buffer from the member's content, with zeros for its holes. Offsets must ascend.
  void read(std::span<std::byte> into, std::uint64_t offset);

  /// After the last read() of a member. Checks it, and returns where the next one starts in a tar stream.
  std::uint64_t finish_member();

 private:
  /// Returns false at the end of the member.
  bool fetch_data();
  void require_proper_end();

  ArchiveFormat format_;
  std::optional<Utf8Locale> locale_;
  std::optional<Decompressor> decompressor_;
  Libarchive reader_;

  // Of the current member:
  std::span<const std::byte> data_;  ///< What has been fetched and not read.
  std::uint64_t data_offset_ = 0;
  bool has_data_ended_ = false;
};

}  // namespace datastage
