#include "datastage/stage/next_record.hpp"

#include <unordered_set>

#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// Collects digests for a record's BlockLog.
class BlockWriter {
 public:
  BlockWriter(const File& record, std::size_t lane) : log_{record, BlockLog::of_record, lane} {}

  void add(const BlockDigest& block) {
    if (!block.version.is_evidence() || block.digest == unknown_digest) return;
    unwritten_.push_back(block);
    if (std::span{unwritten_}.size_bytes() >= 1_MiB) flush();
  }
  void add(const Staging& staging, const Extent& extent) {
    for (std::uint32_t block = 0; block < extent.blocks; ++block) {
      add({staging.entries()[extent.entry].version, extent.first_block + block,
           staging.holdings.digests[extent.index + block]});
    }
  }
  void flush() { log_.append(std::exchange(unwritten_, {})); }

 private:
  BlockLog log_;
  std::vector<BlockDigest> unwritten_;
};

}  // namespace

NextRecord::NextRecord(const Staging& staging, const PartialTree& partial)
    : staging_{staging}, partial_{partial}, contents_(staging.entries().size()) {
  const Share& share = staging.share();
  std::vector<std::uint8_t> has_gaps(share.entries.size());
  for (const Extent& extent : share.extents) {
    for (std::uint32_t block = 0; block < extent.blocks; ++block) {
      const Digest digest = staging.holdings.digests[extent.index + block];
      contents_[extent.entry] +=
          content_term(share.entries[extent.entry].size, extent.first_block + block, digest);
      if (digest == unknown_digest) has_gaps[extent.entry] = 1;
    }
  }

  std::vector<std::uint64_t> sums;
  for (const std::uint32_t index : share.striped) {
    sums.insert(sums.end(), {contents_[index], has_gaps[index]});
  }
  std::uint64_t pending = 0;
  for (std::uint32_t index = 0; index < share.entries.owned(); ++index) pending += is_pending(index) ? 1 : 0;
  sums.push_back(pending);
  staging.job.cluster().node_comm->reduce(sums, Reduce::sum);
  for (std::size_t at = 0; at < share.striped.size(); ++at) {
    contents_[share.striped[at]] = sums[2 * at];
    has_gaps[share.striped[at]] = sums[2 * at + 1] > 0 ? 1 : 0;
  }
  has_pending_ = sums.back() > 0;

  for (std::uint32_t index = 0; index < share.entries.owned(); ++index) {
    if (has_gaps[index] == 0) continue;
    ensure(staging.holdings.is(index, Fact::proven), "only a proven file lacks digests");
    contents_[index] = staging.holdings.found[index].content;
  }
}

bool NextRecord::is_pending(std::uint32_t index) const {
  const FoundCopy& found = staging_.holdings.found[index];
  return staging_.holdings.is(index, Fact::rebuilt) ||
         (found.is_directory_as_staged() && found.needs_retouch());
}

Row NextRecord::row_of(std::uint32_t index) const {
  const Entry& entry = staging_.entries()[index];
  const FoundCopy& found = staging_.holdings.found[index];
  const std::uint32_t first = staging_.entries().first_name(index);
  // Linking two of the user's own files, which have proved equal, does not make either of them datastage's.
  const bool is_only_relinked =
      found.mismatch == Mismatch::hard_link && !staging_.holdings.is(first, Fact::rebuilt);
  const bool is_written =
      found.is_written || (staging_.holdings.is(index, Fact::rebuilt) && !is_only_relinked);
  const bool is_merged = staging_.dataset.operands[entry.operand].is_merged();
  return {
      .size = entry.size,
      .version = entry.version,
      .content = contents_[first],
      .origin = staging_.catalog.origins[entry.operand],
      .mtime_seconds = entry.mtime_seconds,
      .mtime_nanoseconds = entry.mtime_nanoseconds,
      .kind = entry.kind,
      .flags = static_cast<std::uint8_t>((is_written ? Row::written : 0) | (is_merged ? Row::merged : 0))};
}

void NextRecord::write_pending() const {
  const Cluster& cluster = staging_.job.cluster();
  if (!has_pending_) return;
  const File directory = open_directory(partial_.directory(), state_name::pending);
  RowWriter rows{directory, static_cast<std::size_t>(cluster.local_rank),
                 static_cast<std::size_t>(cluster.lanes)};
  for (std::uint32_t index = 0; index < staging_.entries().owned(); ++index) {
    if (!is_pending(index)) continue;
    const Entry& entry = staging_.entries()[index];
    Row row = row_of(index);
    const FoundCopy& found = staging_.holdings.found[index];
    row.stamp = {.identity = found.stamp.identity};
    row.mode = staging_.holdings.is(index, Fact::rebuilt) ? found.mode : found.narrowed_mode;
    rows.add(row, entry.path());
  }
  rows.close();

  BlockWriter blocks{directory, static_cast<std::size_t>(cluster.local_rank)};
  for (const Extent& extent : staging_.share().extents) {
    if (staging_.holdings.is(extent.entry, Fact::rebuilt)) blocks.add(staging_, extent);
  }
  blocks.flush();
}

void NextRecord::write_final(const History& history, const Leftovers& leftovers) const {
  const Cluster& cluster = staging_.job.cluster();
  if (!cluster.has_lane()) return;
  const File directory = open_directory(partial_.directory(), state_name::record);
  RowWriter rows{directory, static_cast<std::size_t>(cluster.local_rank),
                 static_cast<std::size_t>(cluster.lanes)};
  for (std::uint32_t index = 0; index < staging_.entries().owned(); ++index) {
    Row row = row_of(index);
    row.stamp = staging_.holdings.found[index].stamp;
    row.mode = staging_.holdings.found[index].mode;
    rows.add(row, staging_.entries()[index].path());
  }
  std::unordered_set<Digest> kept_versions;
  for (const Leftover& leftover : leftovers.all()) {
    rows.add(leftover.row, leftover.path);
    if (leftover.row.version.is_evidence()) kept_versions.insert(leftover.row.version.state);
  }
  rows.close();

  BlockWriter blocks{directory, static_cast<std::size_t>(cluster.local_rank)};
  for (const Extent& extent : staging_.share().extents) blocks.add(staging_, extent);
  // A later run may stage a leftover again, and can forward it only with its digests.
  std::unordered_set<Digest> copied;
  const auto copy_if_kept = [&](const BlockDigest& block) {
    if (kept_versions.contains(block.version.state) && copied.insert(digest_of(packed(block))).second) {
      blocks.add(block);
    }
  };
  history.for_each_block(copy_if_kept, [&] { return kept_versions.empty(); });
  blocks.flush();
}

}  // namespace datastage
