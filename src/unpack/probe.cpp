#include "datastage/unpack/probe.hpp"

#include <algorithm>

#include "datastage/archive/archive_reader.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

std::uint64_t probed_piece_bytes() { return std::max(page_bytes, 16_KiB); }

}  // namespace

std::span<const std::byte> Probe::bytes_at(std::uint64_t offset) const {
  const std::uint64_t within = offset % probed_piece_bytes();
  const auto piece = pieces.find(offset - within);
  if (piece == pieces.end() || within >= piece->second.size()) return {};
  return std::as_bytes(std::span{piece->second}).subspan(within);
}

std::uint64_t Probe::start_of_tail(std::uint64_t size) const {
  for (auto piece = pieces.rbegin(); piece != pieces.rend() && piece->first + piece->second.size() == size;
       ++piece)
    size = piece->first;
  return size;
}

void Probe::pack_into(std::string& out) const {
  pack(out, format, pieces.size());
  for (const auto& [offset, bytes] : pieces) pack(out, offset, bytes);
}

void Probe::unpack_from(Unpacker& unpack) {
  std::size_t count = 0;
  for (unpack(format, count); count > 0; --count) {
    std::uint64_t offset = 0;
    unpack(offset);
    unpack(pieces[offset]);
  }
}

Probe probe_archive(SourceReader& source, const Entry& archive) {
  Probe probe;
  const ArchiveInput fetch = [&](std::uint64_t offset) {
    if (offset < archive.size && probe.bytes_at(offset).empty()) {
      const std::uint64_t begin = offset - offset % probed_piece_bytes();
      const Range bytes{begin, std::min(begin + probed_piece_bytes(), archive.size)};
      probe.pieces[begin] = as_text(source.read(archive, bytes, thread_scratch(probed_piece_bytes())));
    }
    return probe.bytes_at(offset);
  };

  probe.format = format_of(as_text(fetch(0)));
  if (probe.format == ArchiveFormat::zip) {
    // These are the very reads with which every node's reader will begin.
    (void)ArchiveReader{probe.format, fetch, archive.size}.next();
  } else {
    probe.pieces.clear();
  }
  return probe;
}

}  // namespace datastage
