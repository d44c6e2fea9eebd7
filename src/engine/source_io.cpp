#include "datastage/engine/source_io.hpp"

#include <fmt/core.h>

namespace datastage {
namespace {

std::span<Digest> digests_in(std::span<std::byte> slot, const Chunk& chunk, const PlacedExtent& extent) {
  return {reinterpret_cast<Digest*>(&slot[chunk.digests_offset]) + extent.first_digest, extent.blocks};
}

}  // namespace

// Identifies a block of one version of one file.
Digest SourceIo::block_key(const Extent& extent, std::size_t nth) const {
  const std::uint64_t block = extent.first_block + nth;
  return digest_of(std::as_bytes(std::span{&block, 1}), share_.entries[extent.entry].version.state);
}

std::span<std::byte> SourceIo::buffer_for(const Extent& part, const Extent& whole,
                                          std::span<std::byte> buffer) const {
  return buffer.subspan((part.index - whole.index) * block_bytes,
                        padded_size(share_.entries[part.entry], share_.bytes_of(part)));
}

void SourceIo::set_digest(const Chunk& chunk, const PlacedExtent& extent, std::span<std::byte> slot,
                          std::size_t nth, Digest digest) const {
  digests_in(slot, chunk, extent)[nth] = digest ^ block_key(extent, nth);
}

void SourceIo::read(const Chunk& chunk, Extents extents, std::span<std::byte> slot) {
  std::vector<SourceReader::Part> parts;
  for (const PlacedExtent& extent : extents) {
    const auto buffer = buffer_for(extent, extent, slot.subspan(extent.offset));
    parts.push_back({share_.entries[extent.entry], share_.bytes_of(extent), buffer});
  }
  job_.threads().check_cancelled();
  source_.read_all(parts, [&](std::size_t index, std::span<const std::byte> content) {
    const PlacedExtent& extent = extents[index];
    for_each_block(content, [&](std::size_t nth, auto bytes) {
      set_digest(chunk, extent, slot, nth, digest_of(bytes));
    });
    counts_.from_source += extent.bytes;
    job_.threads().check_cancelled();
  });
}

void SourceIo::check_arrival(const Chunk& chunk, const PlacedExtent& extent, std::span<std::byte> slot,
                             NodeId reader, const std::function<void(std::size_t, Digest)>& visit) const {
  const Cluster& cluster = job_.cluster();
  for_each_block(slot.subspan(extent.offset, extent.bytes), [&](std::size_t nth, auto bytes) {
    const Digest digest = digests_in(slot, chunk, extent)[nth] ^ block_key(extent, nth);
    if (cluster.nodes() > 1 && digest_of(bytes) != digest) {
      throw Error{Exit::transport,
                  fmt::format("{} was damaged in transit from {}, in the block at byte {}",
                              quote(target_.shown_path(share_.entries[extent.entry].path())),
                              escaped(cluster.host_of(reader)), (extent.first_block + nth) * block_bytes)};
    }
    visit(nth, digest);
  });
}

}  // namespace datastage
