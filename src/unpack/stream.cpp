#include "datastage/unpack/stream.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "datastage/engine/pipeline.hpp"
#include "datastage/engine/source_io.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/topology/affinity.hpp"
#include "datastage/unpack/track.hpp"

namespace datastage {
namespace {

// The parts of --memory for the blocks that wait to be unpacked, and for what waits to be written. The slots
// through which the blocks arrive take no more than the blocks do.
constexpr std::uint64_t waiting_part = 4;
constexpr std::uint64_t writing_part = 8;
constexpr std::uint64_t least_memory_per_track = 16_MiB;

/// The blocks that may wait in a track are asked for in this many sections.
constexpr std::uint64_t sections_ahead = 4;

/// Consecutive blocks of one track, which make one ReadList.
struct Section {
  Track* track = nullptr;
  std::uint64_t number = 0;     ///< Within the track.
  std::uint64_t end_block = 0;  ///< Likewise.
  Range extents;                ///< In the share.
};

/// Puts the blocks that arrive into their tracks.
class TrackIo final : public SourceIo {
 public:
  TrackIo(Engine& engine, const Share& share)
      : SourceIo{engine.job(), engine.source_reader(), share, file_system_root(), engine.stats().counts} {}

  void write(const Chunk& chunk, Extents extents, std::span<std::byte> slot, NodeId reader) override {
    for (const PlacedExtent& extent : extents) {
      const auto first = std::prev(std::ranges::upper_bound(first_blocks, extent.index));
      BlockQueue& queue = tracks.at(first - first_blocks.begin()).blocks;
      check_arrival(chunk, extent, slot, reader, [&](std::size_t nth, Digest /*digest*/) {
        const auto rest = slot.subspan(extent.offset, extent.bytes).subspan(nth * block_bytes);
        BlockQueue::Block block = queue.spare();
        block.assign(rest.data(), rest.data() + std::min(rest.size(), block_bytes));
        queue.put(extent.index + nth - *first, std::move(block));
      });
    }
  }

  std::deque<Track> tracks;
  std::vector<std::uint64_t> first_blocks;  ///< Of each track, in the share.

 private:
  /// The paths of the archives are their real ones.
  static const Target& file_system_root() {
    static const Target root{.path = "/", .shown = "/"};
    return root;
  }
};

/// Collective over the world.
std::vector<Passage> plan_passages(Engine& engine, const Archives& archives, std::span<Archive* const> due) {
  Job& job = engine.job();
  std::vector<std::string> probes(due.size());
  const auto probe = [&](std::size_t nth) {
    with_name_of(archives, *due[nth], [&] {
      probe_archive(engine.source_reader(), archives.file_of(*due[nth])).pack_into(probes[nth]);
    });
  };
  job.step([&] {
    if (job.cluster().is_on_first_node()) job.threads().for_each(due.size(), probe);
  });
  const std::string all_probes = job.cluster().lane_comm->broadcast(concatenated(probes));

  std::vector<Passage> passages;
  Unpacker unpack{all_probes};
  for (Archive* const archive : due) {
    Passage& passage = passages.emplace_back(Passage{archive});
    passage.probe.unpack_from(unpack);
    passage.start = archive->contents.is_complete ? 0 : archive->contents.resume_offset;
    const std::uint64_t end = passage.probe.start_of_tail(archives.file_of(*archive).size);
    passage.blocks = {passage.start / block_bytes, divide_up(end, block_bytes)};
  }
  return passages;
}

/// Collective over the lane. A track has one thread to decompress, and one to take the archive apart.
std::size_t count_tracks(Job& job, std::uint64_t memory_bytes, std::size_t archives) {
  const std::size_t affordable =
      std::min({usable_cpu_count() / 2, job.threads().max_threads(), memory_bytes / least_memory_per_track});
  return std::clamp<std::size_t>(job.cluster().lane_comm->reduced(affordable, Reduce::min), 1,
                                 std::max<std::size_t>(archives, 1));
}

/// Adds the track's blocks to the share, and their sections to `sections`.
void cut_sections(Track& track, std::uint64_t section_blocks, Share& share, std::vector<Section>& sections) {
  std::uint64_t blocks = 0;
  for (const Passage& passage : track.passages) {
    for (Range rest = passage.blocks; rest.size() > 0;) {
      if (blocks % section_blocks == 0)
        sections.push_back({&track, blocks / section_blocks, 0, {share.extents.size()}});
      const auto count =
          static_cast<std::uint32_t>(std::min(rest.size(), section_blocks - blocks % section_blocks));
      share.extents.push_back({passage.archive->index, count, rest.begin, share.blocks});
      share.blocks += count;
      blocks += count;
      rest.begin += count;
      sections.back().end_block = blocks;
      sections.back().extents.end = share.extents.size();
    }
  }
}

/// Adds a section to the pipeline whenever its track has room for it.
///
/// Each node decides that for itself. One that is behind does not follow the scheduler's batches until it has
/// the lists that they speak of, so the lane waits for it, and no node needs more memory.
class SectionFeeder final : public Driver {
 public:
  SectionFeeder(Engine& engine, Exchange& exchange, const Share& share, std::shared_ptr<TrackIo> io,
                std::vector<Section> sections, std::uint64_t blocks_ahead)
      : exchange_{exchange},
        share_{share},
        io_{std::move(io)},
        sections_{std::move(sections)},
        blocks_ahead_{blocks_ahead},
        pipeline_{engine.job(), exchange, engine.pipeline_settings(exchange), engine.stats().waits} {
    for (const Extent& extent : share.extents) total_bytes_ += share.bytes_of(extent).size();
    if (engine.options().from) demand_ = relayed_to_all(exchange.comm->size());
  }

  State poll() override {
    const auto has_room = [&](const Section& section) {
      return section.end_block <= section.track->blocks.taken() + blocks_ahead_;
    };
    while (added_ < sections_.size() && has_room(sections_[added_])) add_next();
    if (added_ == sections_.size()) pipeline_.close();

    const State state = pipeline_.poll();
    return state == State::done && busy_tracks > 0 ? State::waiting : state;
  }

  [[nodiscard]] Progress progress() const override {
    Progress progress = pipeline_.progress();
    if (progress.total_bytes > 0) progress.total_bytes = total_bytes_;
    return progress;
  }

  void keep_work() override {
    for (Track& track : io_->tracks) track.blocks.cancel();
  }

  bool drain() override {
    while (added_ < sections_.size()) add_next();
    return pipeline_.drain();
  }

  [[nodiscard]] const Pipeline& pipeline() const { return pipeline_; }

  std::atomic<std::size_t> busy_tracks{0};

 private:
  void add_next() {
    const Range extents = sections_[added_++].extents;
    pipeline_.add({std::make_shared<ReadList>(share_, demand_, exchange_.sizing, false, extents), io_});
  }

  const Exchange& exchange_;
  const Share& share_;
  std::shared_ptr<TrackIo> io_;
  std::vector<Section> sections_;
  std::uint64_t blocks_ahead_;
  Pipeline pipeline_;
  Demand demand_;
  std::size_t added_ = 0;
  std::uint64_t total_bytes_ = 0;
};

/// Deals the passages to the tracks, and returns the sections of all tracks in turns.
std::vector<Section> lay_out(std::vector<Passage> passages, std::uint64_t section_blocks, Share& share,
                             TrackIo& io) {
  std::vector<std::uint64_t> sizes;
  for (const Passage& passage : passages) sizes.push_back(passage.blocks.size() + 1);
  const std::vector<std::size_t> track_of = deal_by_size(sizes, io.tracks.size());
  for (std::size_t nth = 0; nth < passages.size(); ++nth)
    io.tracks[track_of[nth]].passages.push_back(std::move(passages[nth]));

  std::vector<Section> sections;
  for (Track& track : io.tracks) {
    io.first_blocks.push_back(share.blocks);
    cut_sections(track, section_blocks, share, sections);
  }
  std::ranges::stable_sort(sections, {}, &Section::number);
  return sections;
}

void allocate_pool(Exchange& exchange, const Archives& archives) {
  if (!exchange.pool.empty()) return;
  // Every lane may have to forward members afterwards.
  std::uint64_t blocks = 0;
  for (std::uint32_t index = 0; index < archives.files().size(); ++index)
    blocks += divide_up(archives.files()[index].size, block_bytes);
  exchange.fit(blocks);
  exchange.allocate();
}

}  // namespace

void stream_archives(Engine& engine, Exchange& exchange, Archives& archives, std::span<Archive* const> due,
                     UnpackedFiles* files) {
  Job& job = engine.job();
  const std::uint64_t memory_bytes = engine.options().memory_bytes;
  const std::size_t tracks = count_tracks(job, memory_bytes, due.size());
  const std::uint64_t section_blocks = std::clamp<std::uint64_t>(
      memory_bytes / waiting_part / tracks / sections_ahead / block_bytes, 1, longest_extent_blocks);

  Share& share = archives.new_share();
  const auto io = std::make_shared<TrackIo>(engine, share);
  for (std::size_t track = 0; track < tracks; ++track) io->tracks.emplace_back();
  std::vector<Section> sections = lay_out(plan_passages(engine, archives, due), section_blocks, share, *io);

  allocate_pool(exchange, archives);
  SectionFeeder feeder{engine, exchange, share, io, std::move(sections), sections_ahead * section_blocks};
  const Unpacking unpacking{
      job, archives, engine.workspace(), engine.stats().counts, files, memory_bytes / writing_part / tracks};
  feeder.busy_tracks = tracks;
  for (Track& track : io->tracks) {
    job.threads().submit([&job, &unpacking, &track, &feeder] {
      job.failure().capture([&] { unpack_track(unpacking, track); });
      --feeder.busy_tracks;  // From here on, the feeder may be gone.
      job.wake();
    });
  }
  job.drive(feeder);

  if (const auto trouble = feeder.pipeline().trouble()) engine.note_source_trouble(*trouble);
  job.step([&] { engine.source_reader().check_lagging_times(job.threads()); });
}

}  // namespace datastage
