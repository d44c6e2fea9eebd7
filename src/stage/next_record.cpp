#include "datastage/stage/next_record.hpp"

#include <unordered_set>

#include "datastage/engine/striped_files.hpp"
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
  void add(const BlockMap& blocks, const Extent& extent) {
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) add(blocks.for_log(extent, nth));
  }

  void flush() { log_.append(std::exchange(unwritten_, {})); }

 private:
  BlockLog log_;
  std::vector<BlockDigest> unwritten_;
};

}  // namespace

NextRecord::NextRecord(const Cluster& cluster, const Workload& workload, const Store& store)
    : cluster_{cluster}, workload_{workload}, store_{store}, contents_(store.entries().size()) {
  const Share& share = store.share();
  std::vector<std::atomic<std::uint8_t>> lacks_digests(share.entries.size());
  for (const Extent& extent : share.extents) {
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) {
      const Digest digest = store.blocks.digest(extent.index + nth);
      contents_[extent.entry] +=
          content_term(share.entries[extent.entry].size, extent.first_block + nth, digest);
      if (digest == unknown_digest) lacks_digests[extent.entry] = 1;
    }
  }
  merge_flags_of_striped_files(*cluster.node_comm, share, lacks_digests);
  std::vector<Digest> of_striped_files;
  for (const std::uint32_t index : share.striped) of_striped_files.push_back(contents_[index]);
  cluster.node_comm->reduce(of_striped_files, Reduce::sum);
  for (std::size_t at = 0; at < share.striped.size(); ++at)
    contents_[share.striped[at]] = of_striped_files[at];

  for (std::uint32_t index = 0; index < share.entries.owned(); ++index) {
    has_pending_ |= is_pending(index);
    if (lacks_digests[index] == 0 || !share.is_wanted(index)) continue;
    ensure(store.states.is_proven(index), "only a proven file lacks digests");
    contents_[index] = store.found[index].content;
  }
  has_pending_ = cluster.node_comm->any(has_pending_);
}

bool NextRecord::is_pending(std::uint32_t index) const {
  const FoundCopy& found = store_.found[index];
  return store_.states.is_rebuilt(index) || (found.is_directory_as_staged() && found.needs_retouch());
}

Row NextRecord::row_of(std::uint32_t index) const {
  const Entry& entry = store_.entries()[index];
  const FoundCopy& found = store_.found[index];
  const std::uint32_t first = store_.entries().first_name(index);
  // Linking two of the user's own files, which have proved equal, does not make either of them datastage's.
  const bool is_only_relinked = found.mismatch == Mismatch::hard_link && !store_.states.is_rebuilt(first);
  const bool is_written = found.is_written || (store_.states.is_rebuilt(index) && !is_only_relinked);
  const Operand operand = workload_.dataset.operands.of(entry);
  const bool is_merged = operand.is_merged();
  const Rewrite* rewrite = store_.final_rewrite(index);
  return {
      .size = entry.kind == Kind::file ? size_of_copy(entry, rewrite) : entry.size,
      .version = version_of_copy(entry, rewrite),
      .content = rewrite != nullptr ? rewrite->content : contents_[first],
      .origin = workload_.dataset.origin_of(operand),
      .mtime_seconds = entry.mtime_seconds,
      .mtime_nanoseconds = entry.mtime_nanoseconds,
      .kind = entry.kind,
      .flags = static_cast<std::uint8_t>((is_written ? Row::written : 0) | (is_merged ? Row::merged : 0))};
}

void NextRecord::write_edits(const File& record, const std::function<bool(std::uint32_t)>& belongs) const {
  std::map<std::string_view, const Rewrite*> by_path;
  for (std::uint32_t index = 0; index < store_.entries().owned(); ++index) {
    const Rewrite* rewrite = store_.final_rewrite(index);
    if (rewrite != nullptr && belongs(index)) by_path.emplace(store_.entries()[index].path(), rewrite);
  }
  write_rewrites(record, cluster_.lane.index(), by_path);
}

void NextRecord::write_pending(const PartialTree& partial) const {
  if (!has_pending_) return;
  const File directory = open_directory(partial.directory(), state_name::pending);
  RowWriter rows{directory, cluster_.lane.index(), static_cast<std::size_t>(cluster_.lanes)};
  for (std::uint32_t index = 0; index < store_.entries().owned(); ++index) {
    if (!is_pending(index)) continue;
    const Entry& entry = store_.entries()[index];
    Row row = row_of(index);
    const FoundCopy& found = store_.found[index];
    row.stamp = {.identity = found.stamp.identity};
    row.mode = store_.states.is_rebuilt(index) ? found.mode : found.narrowed_mode;
    rows.add(row, entry.path());
  }
  rows.close();
  write_edits(directory, [&](std::uint32_t index) { return is_pending(index); });

  BlockWriter blocks{directory, cluster_.lane.index()};
  for (const Extent& extent : store_.share().extents) {
    if (store_.states.is_rebuilt(extent.entry)) blocks.add(store_.blocks, extent);
  }
  blocks.flush();
}

void NextRecord::write_final(const PartialTree& partial, const History& history,
                             const Leftovers& leftovers) const {
  if (!cluster_.has_lane()) return;
  const File directory = open_directory(partial.directory(), state_name::record);
  RowWriter rows{directory, cluster_.lane.index(), static_cast<std::size_t>(cluster_.lanes)};
  for (std::uint32_t index = 0; index < store_.entries().owned(); ++index) {
    if (!store_.share().is_wanted(index)) continue;
    Row row = row_of(index);
    row.stamp = store_.found[index].stamp;
    row.mode = store_.found[index].mode;
    rows.add(row, store_.entries()[index].path());
  }
  std::unordered_set<Digest> kept_versions;
  for (const Leftover& leftover : leftovers.all()) {
    rows.add(leftover.row, leftover.path);
    if (leftover.row.version.is_evidence()) kept_versions.insert(leftover.row.version.state);
  }
  rows.close();
  write_edits(directory, [&](std::uint32_t index) { return store_.share().is_wanted(index); });

  BlockWriter blocks{directory, cluster_.lane.index()};
  for (const Extent& extent : store_.share().extents) {
    if (store_.share().is_wanted(extent.entry)) blocks.add(store_.blocks, extent);
  }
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
