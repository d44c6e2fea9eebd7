#include "datastage/transport/nccl/nccl_transport.hpp"

#include <fmt/core.h>

#include <deque>
#include <functional>
#include <thread>

#include "datastage/sys/error.hpp"
#include "datastage/transport/nccl/communicator.hpp"
#include "datastage/transport/nccl/stream.hpp"

namespace datastage {
namespace {

constexpr std::size_t device_windows = 2;

/// Slots start where NCCL's kernels can use their widest loads.
constexpr std::size_t slot_bytes_for(std::size_t parcel_bytes) { return (parcel_bytes + 255) / 256 * 256; }

/// A round passes through one of two windows of device memory, on three streams:
///
///     uploads     | 0 | 1 |           | 2 |       | 3 |            this node's parcel, to its slot
///     exchanges       |   0   |   1   |   |   2   |   |   3   |    down the column, then across the team
///     downloads               |   0   |   1   |   |   2   |        the other slots, to their parcels
///
/// Events order the streams, so the device runs ahead and the host only learns when a round is over.
/// NCCL takes one call at a time, in the background: calls wait their turn as steps, which poll() runs.
class NcclTransport final : public Transport {
 public:
  NcclTransport(std::unique_ptr<Gpu> gpu, const NcclLane& lane) : gpu_{std::move(gpu)}, lane_{lane} {
    const int first = grid_.first_of_team(grid_.team_of(lane_.node));
    const int size = grid_.first_of_team(grid_.team_of(lane_.node) + 1) - first;
    team_.emplace(gpu_->nccl, lane_.team_id, lane_.node - first, size);
    if (grid_.teams() == 1) return;
    for (int node = 0; node < grid_.nodes(); ++node) {
      if (in_my_column(node)) column_nodes_.push_back(node);
    }
    steps_.emplace_back([this] {
      column_.emplace(gpu_->nccl, lane_.column_id, place_in_column(lane_.node),
                      static_cast<int>(column_nodes_.size()));
    });
  }

  std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t parcel_bytes) override {
    const std::size_t device_bytes = parcels_on_device(grid_) * slot_bytes_for(parcel_bytes);
    window_bytes_ = device_bytes / device_windows;
    windows_.emplace(cuda_, device_bytes);
    return pool_.emplace(cuda_, pool_bytes).bytes();
  }

  /// One round in each window, and one whose work is queued behind them.
  [[nodiscard]] std::size_t depth() const override { return device_windows + 1; }

  void start(std::span<const Parcel> parcels) override {
    if (started_ == finished_) last_progress_ = Clock::now();
    Round round{.parcels = {parcels.begin(), parcels.end()}, .index = started_++};
    round.window.base = windows_->base() + round.index % device_windows * window_bytes_;
    for (const Parcel& parcel : parcels) {
      round.window.stride = std::max(round.window.stride, slot_bytes_for(parcel.bytes));
    }
    steps_.emplace_back([this, round] { upload(round); });
    if (grid_.teams() > 1) steps_.emplace_back([this, round] { send_down_column(round); });
    steps_.emplace_back([this, round] { gather_in_team(round); });
    steps_.emplace_back([this, round] { download(round); });
    advance();
  }

  std::uint64_t poll() override {
    advance();
    return finished_;
  }

  void close() override {
    last_progress_ = Clock::now();
    closing_ = true;
    for (auto* group : {&team_, &column_}) {
      if (group == &column_ && grid_.teams() == 1) continue;
      steps_.emplace_back([group] { (*group)->finalize(); });
      steps_.emplace_back([group] {
        (*group)->destroy();
        group->reset();
      });
    }
    for (advance(); !steps_.empty(); advance()) std::this_thread::sleep_for(std::chrono::microseconds{200});
  }

 private:
  struct Round {
    std::vector<Parcel> parcels;
    std::uint64_t index = 0;
    Slots window;  ///< A slot for each column.
  };

  [[nodiscard]] bool in_my_column(int node) const {
    return grid_.column_of(node) == grid_.column_of(lane_.node);
  }
  [[nodiscard]] int place_in_column(int node) const {
    return static_cast<int>(std::ranges::lower_bound(column_nodes_, node) - column_nodes_.begin());
  }
  [[nodiscard]] DevicePointer on_device(const Round& round, const Parcel& parcel) const {
    return round.window[grid_.column_of(parcel.node)];
  }
  [[nodiscard]] std::byte* on_host(const Parcel& parcel) const { return &pool_->bytes()[parcel.offset]; }

  void upload(const Round& round) {
    if (round.index >= finished_ + device_windows) {
      uploads_.wait_for(downloaded_[round.index - device_windows - finished_]);
    }
    for (const Parcel& parcel : round.parcels) {
      if (parcel.node != lane_.node) continue;
      cuda_.upload(on_device(round, parcel), on_host(parcel), parcel.bytes, uploads_.get());
    }
    exchanges_.wait_for(uploads_.mark());
  }

  void send_down_column(const Round& round) {
    for (const Parcel& parcel : round.parcels) {
      if (!in_my_column(parcel.node)) continue;
      column_->broadcast(on_device(round, parcel), parcel.bytes, place_in_column(parcel.node),
                         exchanges_.get());
    }
  }

  void gather_in_team(const Round& round) {
    std::vector<Slot> filled;
    filled.reserve(round.parcels.size());
    for (const Parcel& parcel : round.parcels) filled.push_back({grid_.column_of(parcel.node), parcel.bytes});
    if (!filled.empty()) team_->all_gather(round.window, filled, exchanges_.get());
  }

  void download(const Round& round) {
    downloads_.wait_for(exchanges_.mark());
    for (const Parcel& parcel : round.parcels) {
      // A lone node takes its own parcel back, so that one GPU is enough to try the whole path.
      if (parcel.node == lane_.node && grid_.nodes() > 1) continue;
      cuda_.download(on_host(parcel), on_device(round, parcel), parcel.bytes, downloads_.get());
    }
    downloaded_.push_back(downloads_.mark());
  }

  [[nodiscard]] bool nccl_idle() const {
    const bool team_idle = !team_ || team_->idle();
    return (!column_ || column_->idle()) && team_idle;
  }

  void advance() {
    if (!failure_) {
      try {
        return try_advance();
      } catch (const Error& error) {
        failure_ = error;
        team_.reset();
        column_.reset();
      }
    }
    throw Error{*failure_};
  }

  void try_advance() {
    // Rounds first: a kernel that gave up still ends, so its round counts only if NCCL is healthy afterwards.
    for (; !downloaded_.empty() && cuda_.event_happened(downloaded_.front().get()); downloaded_.pop_front()) {
      ++finished_;
      last_progress_ = Clock::now();
    }
    for (; nccl_idle() && !steps_.empty(); steps_.pop_front()) steps_.front()();
    if ((finished_ < started_ || closing_) && since(last_progress_) > lane_.deadline) {
      throw Error{Exit::transport,
                  fmt::format("NCCL finished nothing in {:.0f} s; NCCL_DEBUG=INFO may show why",
                              lane_.deadline.count())};
    }
  }

  // Destroyed from the last up: aborting NCCL lets the streams drain, and only then is their memory freed.
  std::unique_ptr<Gpu> gpu_;
  const CudaApi& cuda_ = gpu_->cuda;
  std::optional<PinnedMemory> pool_;
  std::optional<DeviceMemory> windows_;
  GpuStream uploads_{cuda_};
  GpuStream exchanges_{cuda_};
  GpuStream downloads_{cuda_};
  std::optional<NcclCommunicator> team_;
  std::optional<NcclCommunicator> column_;

  NcclLane lane_;
  const Grid& grid_ = lane_.grid;
  std::vector<int> column_nodes_;
  std::size_t window_bytes_ = 0;

  std::deque<std::function<void()>> steps_;
  std::deque<GpuEvent> downloaded_;  ///< The end of each round that is wholly queued, from `finished_` on.
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  Clock::time_point last_progress_;
  bool closing_ = false;
  std::optional<Error> failure_;
};

}  // namespace

std::size_t parcels_on_device(const Grid& grid) {
  const int largest_team = grid.first_of_team(1);
  return device_windows * largest_team;
}

std::unique_ptr<Transport> make_nccl_transport(std::unique_ptr<Gpu> gpu, const NcclLane& lane) {
  return std::make_unique<NcclTransport>(std::move(gpu), lane);
}

}  // namespace datastage
