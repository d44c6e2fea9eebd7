#include "datastage/archive/libarchive.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <new>
#include <utility>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

Libarchive::Libarchive(ArchiveInput input) : input_{std::move(input)} {
  if (!reader_) throw std::bad_alloc{};
}

void Libarchive::open(std::optional<std::uint64_t> size) {
  size_ = size.value_or(0);
  archive_read_set_callback_data(get(), this);
  archive_read_set_read_callback(get(), read);
  if (size) archive_read_set_seek_callback(get(), seek);
  check(archive_read_open1(get()));
}

std::string_view Libarchive::message() const {
  const char* const text = archive_error_string(get());
  return text == nullptr ? "Damaged data" : trimmed(text);
}

void Libarchive::check(std::int64_t result) const {
  if (input_failure_) std::rethrow_exception(input_failure_);
  if (result >= 0) return;
  throw Error{Exit::source,
              fmt::format("it is damaged, cut short, or no tar or zip archive ({})", escaped(message()))};
}

la_ssize_t Libarchive::read(archive* /*reader*/, void* self, const void** bytes) {
  auto& own = *static_cast<Libarchive*>(self);
  if (own.input_failure_) return ARCHIVE_FATAL;
  try {
    const std::span<const std::byte> piece = own.input_(own.offset_);
    own.offset_ += piece.size();
    *bytes = piece.data();
    return std::ssize(piece);
  } catch (const std::exception&) {
    own.input_failure_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
}

la_int64_t Libarchive::seek(archive* /*reader*/, void* self, la_int64_t offset, int whence) {
  auto& own = *static_cast<Libarchive*>(self);
  if (whence == SEEK_SET) own.offset_ = 0;
  if (whence == SEEK_END) own.offset_ = own.size_;
  own.offset_ += offset;
  return static_cast<la_int64_t>(own.offset_);
}

}  // namespace datastage
