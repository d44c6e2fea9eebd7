#include "datastage/verify/source_digests.hpp"

#include "datastage/engine/source_reader.hpp"
#include "datastage/schedule/schedule.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

/// The extents that staging would have this node read.
std::vector<Extent> extents_to_read(const Share& share, std::uint64_t read_bytes, const Comm& lane_comm) {
  Schedule schedule{share, {}, size_buffers(most_pool_bytes, read_bytes, lane_comm.size())};
  std::vector<Extent> extents;
  for (Round round = schedule.next(); !round.empty(); round = schedule.next()) {
    const auto own = std::ranges::find(round, NodeId{lane_comm.rank()}, &Chunk::reader);
    if (own != round.end()) extents.insert(extents.end(), own->extents.begin(), own->extents.end());
  }
  return extents;
}

}  // namespace

std::vector<Digest> hash_source(Engine& engine, const Workload& workload) {
  Job& job = engine.job();
  const Options& options = engine.options();
  const Share& share = workload.catalog.share;
  Comm& lane_comm = *job.cluster().lane_comm;
  // All nodes must cut the share alike, though their limits may allow them different numbers of threads.
  const std::uint64_t threads = lane_comm.reduced(job.threads().max_threads(), Reduce::max);
  const std::uint64_t read_bytes = std::min(options.read_bytes, options.memory_bytes / threads / 2);

  std::vector<Digest> digests(share.blocks);
  SourceReader reader{workload.dataset, options.read_bytes, job.timeout(), workload.catalog.walk_end};
  const auto hash = [&](const Extent& extent) {
    const Range bytes = share.bytes_of(extent);
    const auto buffer = thread_scratch(round_up(bytes.size(), page_bytes));
    const auto content = reader.read(share.entries[extent.entry], bytes, buffer);
    for_each_block(content,
                   [&](std::size_t nth, auto block) { digests[extent.index + nth] = digest_of(block); });
    engine.stats().counts.from_source += bytes.size();
  };
  job.step([&] {
    const std::vector<Extent> extents = extents_to_read(share, read_bytes, lane_comm);
    job.threads().for_each(extents.size(), [&](std::size_t at) { hash(extents[at]); });
    reader.check_lagging_times(job.threads());
  });
  lane_comm.reduce(digests, Reduce::bit_or);
  return digests;
}

}  // namespace datastage
