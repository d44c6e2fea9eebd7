#include "datastage/stage/early_files.hpp"

#include <algorithm>

#include "datastage/sys/assert.hpp"

namespace datastage {

bool EarlyFiles::qualifies(const Entry& entry, const Sizing& sizing) {
  const bool is_one_write = entry.size > 0 && entry.size <= std::min(small_file_bytes, sizing.chunk_bytes);
  return entry.kind == Kind::file && is_one_write && entry.link_group == 0 && !entry.is_recent &&
         !entry.has_lagging_times;
}

void EarlyFiles::note_written(const Entry& entry, const Status& status, std::span<const BlockDigest> blocks) {
  const std::lock_guard lock{mutex_};
  written_.push_back(
      {key_of(entry), stamp_of(status), status.mode, static_cast<std::uint32_t>(digests_.size())});
  for (const BlockDigest& block : blocks) digests_.push_back(block.digest);
}

std::vector<bool> EarlyFiles::find_among(const Manifest& entries) {
  std::ranges::sort(taken_);
  std::vector<bool> is_early(entries.size());
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    is_early[index] = std::ranges::binary_search(taken_, key_of(entries[index]));
  }
  ensure(std::ranges::count(is_early, true) == std::ssize(taken_), "each early file is an entry of its lane");
  taken_ = {};
  return is_early;
}

void EarlyFiles::hand_over(Store& store) {
  std::ranges::sort(written_, {}, &Written::key);
  for (const Extent& extent : store.share().extents) {
    const Digest key = key_of(store.entries()[extent.entry]);
    const auto file = std::ranges::lower_bound(written_, key, {}, &Written::key);
    if (file == written_.end() || file->key != key) continue;
    ensure(store.states.is_rebuilt(extent.entry), "a blank destination has no file that could stay");
    store.found.at(extent.entry).note_made(file->stamp, file->mode);
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth)
      store.blocks.learn_digest(extent.index + nth, digests_[file->first_digest + nth]);
    store.blocks.set_held(extent, Held::partial);
    store.blocks.note_arrival(extent);
  }
  written_ = {};
  digests_ = {};
}

void EarlyIo::write(const Chunk& chunk, Extents extents, std::span<std::byte> slot, NodeId reader) {
  partial_.with_journal([&](std::vector<BlockDigest>& journaled) {
    for (const PlacedExtent& extent : extents) {
      const Entry& entry = share_.entries[extent.entry];
      ensure(extent.bytes == entry.size, "an early file arrives whole");
      std::vector<BlockDigest> blocks;
      check_arrival(chunk, extent, slot, reader, [&](std::size_t nth, Digest digest) {
        blocks.push_back({entry.version, nth, digest});
      });
      const Status status = partial_.write_whole(entry, slot.subspan(extent.offset, extent.bytes));
      files_.note_written(entry, status, blocks);
      journaled.insert(journaled.end(), blocks.begin(), blocks.end());
      counts_.written += extent.bytes;
    }
  });
  if (job_.cluster().is_leader()) partial_.sync_if_due();
}

}  // namespace datastage
