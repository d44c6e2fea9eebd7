#include "datastage/transport/nccl/nccl_transport.hpp"

#include <algorithm>
#include <optional>

#include "datastage/sys/backoff.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/transport/nccl/stream.hpp"

namespace datastage {
namespace {

constexpr std::size_t device_windows = 2;
/// Window start where NCCL's kernels can use their widest loads.
constexpr std::size_t device_slot_alignment = 256;

/// A round passes through one of two windows of device memory, on three streams:
///
///     uploads    |0|1|            |2|     |3|                   this node's chunk, to its slot
///     exchanges    |--0--|--1--|    |--2--| |--3--|             down the column, then across the team
///     downloads          |---0---|---1---|---2---||---3---|     the other slots, to their chunks
///
/// Events order the streams, so the device runs ahead and the host only learns when a round is over.
class NcclTransport final : public ConnectingTransport {
 public:
  /// The calling thread has set its device.
  NcclTransport(std::unique_ptr<Gpu> gpu, const Grid& grid, NodeId node, const NcclInvitation& invitation,
                Seconds timeout)
      : grid_{grid},
        node_{node},
        timeout_{timeout},
        gpu_{std::move(gpu)},
        links_{gpu_->nccl, grid, node, invitation} {
    greet();
  }

  bool is_connected() override {
    // In this order for the same reason as in poll().
    const bool has_greeted = greeted_ && cuda_.event_happened(greeted_->get());
    return links_.advance() && has_greeted;
  }

  std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t slot_bytes) override {
    window_bytes_ = device_bytes_needed(grid_, slot_bytes) / device_windows;
    windows_ = std::make_unique<DeviceMemory>(cuda_, device_windows * window_bytes_);
    pool_ = std::make_unique<PinnedMemory>(cuda_, pool_bytes);
    return pool_->bytes();
  }

  /// One round in each window, and one whose work is queued behind them.
  [[nodiscard]] std::size_t depth() const override { return device_windows + 1; }

  void start(std::span<const ChunkBuffer> chunks, std::size_t /*message_bytes*/) override {
    PendingRound round{.chunks = {chunks.begin(), chunks.end()}, .index = started_++};
    round.window = {
        .base = windows_->base() + round.index % device_windows * window_bytes_,
        .stride = round_up(std::ranges::max(chunks, {}, &ChunkBuffer::bytes).bytes, device_slot_alignment)};
    links_.then([this, round] { upload(round); });
    if (grid_.teams() > 1) links_.then([this, round] { send_down_column(round); });
    links_.then([this, round] { gather_in_team(round); });
    links_.then([this, round] { download(round); });
  }

  std::uint64_t poll() override {
    while (!downloaded_.empty() && cuda_.event_happened(downloaded_.front().get())) {
      downloaded_.pop_front();
      ++finished_;
    }
    // Second, and so after those events: a kernel that gives up still ends, and its round must not count.
    links_.advance();
    return finished_;
  }

  void close() override {
    links_.disconnect();
    Backoff backoff;
    // The main thread is silent meanwhile, so it must give up before the watchdog does.
    for (const auto start = Clock::now(); !links_.advance(); backoff.pause()) {
      if (since(start) < timeout_ * 0.8) continue;
      links_.abort();
      throw Error{Exit::transport, "stalled: NCCL does not disconnect; NCCL_DEBUG=INFO may show why"};
    }
  }

  bool abandon() override {
    links_.abort();
    return true;
  }

 private:
  struct PendingRound {
    std::vector<ChunkBuffer> chunks;
    std::uint64_t index = 0;
    Window window;  ///< A part for each column.
  };

  /// NCCL connects its network and loads its kernels only for the first collective, so that is the real test.
  void greet() {
    const auto broadcast = [this](NcclCommunicator& link) {
      link.broadcast(greeting_.base(), device_slot_alignment, 0, exchanges_.get());
    };
    if (grid_.teams() > 1) links_.then([this, broadcast] { broadcast(links_.column()); });
    links_.then([this, broadcast] { broadcast(links_.team()); });
    links_.then([this] { greeted_ = exchanges_.mark(); });
  }

  [[nodiscard]] int team_rank_of(const ChunkBuffer& chunk) const {
    return Grid::team_rank_of(grid_.column_of(chunk.reader));
  }
  [[nodiscard]] DevicePointer on_device(const PendingRound& round, const ChunkBuffer& chunk) const {
    return round.window[team_rank_of(chunk)];
  }
  [[nodiscard]] std::byte* on_host(const ChunkBuffer& chunk) const { return &pool_->bytes()[chunk.offset]; }

  void upload(const PendingRound& round) {
    const bool window_in_use = round.index >= finished_ + device_windows;
    if (window_in_use) uploads_.wait_for(downloaded_[round.index - device_windows - finished_]);
    for (const ChunkBuffer& chunk : round.chunks) {
      if (chunk.reader != node_) continue;
      cuda_.upload(on_device(round, chunk), on_host(chunk), chunk.bytes, uploads_.get());
    }
    exchanges_.wait_for(uploads_.mark());
  }

  void send_down_column(const PendingRound& round) {
    for (const ChunkBuffer& chunk : round.chunks) {
      if (grid_.column_of(chunk.reader) != grid_.column_of(node_)) continue;
      links_.column().broadcast(on_device(round, chunk), chunk.bytes, links_.rank_in_column(chunk.reader),
                                exchanges_.get());
    }
  }

  void gather_in_team(const PendingRound& round) {
    std::vector<WindowPart> filled;
    filled.reserve(round.chunks.size());
    for (const ChunkBuffer& chunk : round.chunks) filled.push_back({team_rank_of(chunk), chunk.bytes});
    links_.team().all_gather(round.window, filled, exchanges_.get());
  }

  void download(const PendingRound& round) {
    downloads_.wait_for(exchanges_.mark());
    for (const ChunkBuffer& chunk : round.chunks) {
      // A lone node takes its own chunk back, so that one GPU is enough to try the whole path.
      if (chunk.reader == node_ && grid_.nodes() > 1) continue;
      cuda_.download(on_host(chunk), on_device(round, chunk), chunk.bytes, downloads_.get());
    }
    downloaded_.push_back(downloads_.mark());
  }

  const Grid grid_;
  const NodeId node_;
  const Seconds timeout_;
  std::size_t window_bytes_ = 0;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;

  // A job does not unwind once it has abandoned rounds, so these are destroyed only when none is under way.
  std::unique_ptr<Gpu> gpu_;
  const CudaApi& cuda_ = gpu_->cuda;
  std::unique_ptr<PinnedMemory> pool_;
  std::unique_ptr<DeviceMemory> windows_;
  DeviceMemory greeting_{cuda_, device_slot_alignment};
  GpuStream uploads_{cuda_};
  GpuStream exchanges_{cuda_};
  GpuStream downloads_{cuda_};
  std::deque<GpuEvent> downloaded_;  ///< The end of each round that is wholly queued, from `finished_` on.
  std::optional<GpuEvent> greeted_;
  NcclLinks links_;
};

}  // namespace

std::size_t device_bytes_needed(const Grid& grid, std::size_t slot_bytes) {
  return device_windows * grid.largest_team() * round_up(slot_bytes, device_slot_alignment);
}

std::unique_ptr<ConnectingTransport> start_nccl_transport(std::unique_ptr<Gpu> gpu, const Grid& grid,
                                                          NodeId node, const NcclInvitation& invitation,
                                                          Seconds timeout) {
  gpu->set_device();
  return std::make_unique<NcclTransport>(std::move(gpu), grid, node, invitation, timeout);
}

}  // namespace datastage
