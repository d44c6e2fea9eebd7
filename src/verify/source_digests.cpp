#include "datastage/verify/source_digests.hpp"

#include "datastage/engine/source_reader.hpp"
#include "datastage/schedule/read_list.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/unpack/member_catalog.hpp"

namespace datastage {
namespace {

/// The extents that fall to `node`, if the first `readers` nodes take turns.
std::vector<Extent> extents_to_read(const Share& share, std::uint64_t read_bytes, int readers, NodeId node) {
  const Sizing sizing = size_buffers(most_pool_bytes, read_bytes, readers);
  const ReadList list{share, {}, sizing};
  const std::uint64_t target_bytes =
      std::min(sizing.chunk_bytes, largest_useful_chunk(list.total_bytes(), sizing.grid));
  std::vector<Extent> extents;
  int turn = 0;
  for (std::uint32_t queue = 0; queue < list.queues().size(); ++queue) {
    ChunkPlace place{.queue = queue, .target_bytes = static_cast<std::uint32_t>(target_bytes)};
    for (; !list.is_at_end(place); turn = (turn + 1) % readers) {
      const Chunk chunk = list.cut(place);
      const NodeId reader = list.queues()[queue].reader.value_or(NodeId{turn});
      if (reader == node) extents.insert(extents.end(), chunk.extents.begin(), chunk.extents.end());
    }
  }
  return extents;
}

/// The archives have just been read, to list their members.
std::vector<Digest> digests_of_members(Job& job, const Archives& archives, const Share& share) {
  std::vector<Digest> digests(share.blocks);
  for_each_file_note(job, archives, nullptr, share, [&](const FileNote& note) {
    auto digest = note.digests.begin();
    for (const Extent* const extent : note.extents) {
      for (std::uint32_t nth = 0; nth < extent->blocks; ++nth) digests[extent->index + nth] = *digest++;
    }
  });
  return digests;
}

}  // namespace

std::vector<Digest> hash_source(Engine& engine, const Workload& workload) {
  Job& job = engine.job();
  const Options& options = engine.options();
  const Share& share = workload.catalog.share;
  if (workload.archives != nullptr) return digests_of_members(job, *workload.archives, share);
  Comm& lane_comm = *job.cluster().lane_comm;
  // All nodes must cut the share alike, though their limits may allow them different numbers of threads.
  const std::uint64_t threads = lane_comm.reduced(job.threads().max_threads(), Reduce::max);
  const std::uint64_t read_bytes = std::min(options.read_bytes, options.memory_bytes / threads / 2);

  std::vector<Digest> digests(share.blocks);
  SourceReader& reader = engine.source_reader();
  const auto hash = [&](const Extent& extent) {
    const Range bytes = share.bytes_of(extent);
    const auto buffer = thread_scratch(round_up(bytes.size(), page_bytes));
    const auto content = reader.read(share.entries[extent.entry], bytes, buffer);
    for_each_block(content,
                   [&](std::size_t nth, auto block) { digests[extent.index + nth] = digest_of(block); });
    engine.stats().counts.from_source += bytes.size();
  };
  job.step([&] {
    const std::vector<Extent> extents =
        extents_to_read(share, read_bytes, std::min(job.cluster().nodes_with_source, lane_comm.size()),
                        NodeId{lane_comm.rank()});
    job.threads().for_each(extents.size(), [&](std::size_t at) { hash(extents[at]); });
    reader.check_lagging_times(job.threads());
  });
  lane_comm.reduce(digests, Reduce::bit_or);
  return digests;
}

}  // namespace datastage
