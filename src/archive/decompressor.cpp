#include "datastage/archive/decompressor.hpp"

#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "datastage/archive/libarchive.hpp"
#include "datastage/model/entry.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t blocks_decompressed_ahead = 8;

class Codec {
 public:
  virtual ~Codec() = default;

  /// Returns how many bytes it has put `into` the buffer, which is 0 only at the end.
  [[nodiscard]] virtual std::size_t decode(std::span<std::byte> into) = 0;
};

/// ISA-L inflates over twice as fast as zlib, and unlike libarchive it checks gzip's CRC.
class GzipCodec final : public Codec {
 public:
  explicit GzipCodec(ArchiveInput input) : input_{std::move(input)} {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  std::size_t decode(std::span<std::byte> into) override {
    state_.next_out = reinterpret_cast<std::uint8_t*>(into.data());
    state_.avail_out = static_cast<std::uint32_t>(into.size());
    while (state_.avail_out > 0) {
      if (state_.block_state == ISAL_BLOCK_FINISH && !begin_next_stream()) break;
      const bool has_input = refill();
      const std::uint32_t room = state_.avail_out;
      const int result = isal_inflate(&state_);
      if (result == ISAL_INCORRECT_CHECKSUM) throw Error{Exit::source, "it fails gzip's checksum"};
      if (result < 0) throw Error{Exit::source, "its gzip data is damaged"};
      if (!has_input && state_.avail_out == room && state_.block_state != ISAL_BLOCK_FINISH)
        throw Error{Exit::source, "it is cut short"};
    }
    return into.size() - state_.avail_out;
  }

 private:
  /// Returns whether there is input.
  bool refill() {
    if (state_.avail_in > 0) return true;
    const std::span<const std::byte> piece = input_(offset_);
    offset_ += piece.size();
    state_.next_in = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(piece.data()));
    state_.avail_in = static_cast<std::uint32_t>(piece.size());
    return !piece.empty();
  }

  /// A file may hold several streams, as from bgzip or cat, and zeros after the last, as from a tape.
  bool begin_next_stream() {
    while (refill() && *state_.next_in == 0) {
      ++state_.next_in;
      --state_.avail_in;
    }
    if (state_.avail_in == 0) return false;
    isal_inflate_reset(&state_);
    return true;
  }

  ArchiveInput input_;
  std::uint64_t offset_ = 0;
  inflate_state state_{};
};

class LibarchiveCodec final : public Codec {
 public:
  explicit LibarchiveCodec(ArchiveInput input) : reader_{std::move(input)} {
    archive_read_support_filter_zstd(reader_.get());
    archive_read_support_filter_xz(reader_.get());
    archive_read_support_filter_bzip2(reader_.get());
    archive_read_support_format_raw(reader_.get());
    reader_.open();
    archive_entry* whole_stream = nullptr;
    reader_.check(archive_read_next_header(reader_.get(), &whole_stream));
  }

  std::size_t decode(std::span<std::byte> into) override {
    const la_ssize_t count = archive_read_data(reader_.get(), into.data(), into.size());
    reader_.check(count);
    return count;
  }

 private:
  Libarchive reader_;
};

std::unique_ptr<Codec> codec_for(ArchiveFormat format, const ArchiveInput& input) {
  if (format == ArchiveFormat::tar_gzip) return std::make_unique<GzipCodec>(input);
  return std::make_unique<LibarchiveCodec>(input);
}

}  // namespace

Decompressor::Decompressor(ArchiveFormat format, ArchiveInput input)
    : thread_{start_thread([this, format, input = std::move(input)] { run(format, input); })} {}

Decompressor::~Decompressor() {
  output_.cancel();
  thread_.join();
}

void Decompressor::run(ArchiveFormat format, const ArchiveInput& input) noexcept {
  std::uint64_t number = 0;
  try {
    const std::unique_ptr<Codec> codec = codec_for(format, input);
    for (;; ++number) {
      output_.wait_until_taken(number - std::min(number, blocks_decompressed_ahead));
      BlockQueue::Block block = output_.spare();
      block.resize(block_bytes);
      block.resize(codec->decode(block));
      if (block.empty()) break;
      output_.put(number, std::move(block));
    }
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  output_.put(number, {});
}

std::span<const std::byte> Decompressor::next() {
  const auto block = has_ended_ ? std::span<const std::byte>{} : output_.take();
  has_ended_ = block.empty();
  if (has_ended_ && failure_) std::rethrow_exception(failure_);
  return block;
}

}  // namespace datastage
