#include "datastage/transport/nccl/connect.hpp"

#include <fmt/core.h>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// Connects while the job's pulse goes on. A rank whose peer has failed would wait for good, so it works in
/// short spells, between which the ranks compare notes.
class NcclConnector final : public Driver {
 public:
  NcclConnector(Job& job, const NcclRoute& route) : job_{job}, route_{route} {}

  /// Collective over the world. Returns whether every rank has connected.
  [[nodiscard]] bool connect(const Grid& grid, std::unique_ptr<Gpu> gpu) {
    const NcclInvitation invitation = share_ids(grid, gpu.get());
    if (has_any_failed()) return false;
    attempt([&] {
      if (!gpu) return;
      transport = start_nccl_transport(std::move(gpu), grid, job_.cluster().node, invitation, job_.timeout());
    });
    started_ = Clock::now();
    do {
      spell_started_ = Clock::now();
      job_.drive(*this);
      if (has_any_failed()) return false;
    } while (job_.cluster().world.any(is_pending()));
    return true;
  }

  State poll() override {
    if (is_pending()) attempt([&] { is_connected_ = transport->is_connected(); });
    if (is_pending() && since(started_) > route_.patience) {
      obstacle = fmt::format("NCCL does not connect within {:g} s; NCCL_DEBUG=INFO may show why",
                             route_.patience.count());
    }
    return is_pending() && since(spell_started_) < spell ? State::waiting : State::done;
  }

  bool drain() override {
    if (transport) transport->abandon();
    return false;
  }

  std::unique_ptr<ConnectingTransport> transport;
  std::string obstacle;

 private:
  static constexpr Seconds spell{0.1};

  [[nodiscard]] bool is_pending() const { return transport && !is_connected_ && obstacle.empty(); }
  [[nodiscard]] bool has_any_failed() { return job_.cluster().world.any(!obstacle.empty()); }

  void attempt(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      obstacle = error.what();
      if (route_.network == nullptr) return;
      obstacle +=
          fmt::format(" (it was held to its network {}, so as not to leave RDMA for TCP)", route_.network);
    }
  }

  /// Collective over the world. The first node of each team and of each column makes its id.
  NcclInvitation share_ids(const Grid& grid, const Gpu* gpu) {
    Comm& lane = *job_.cluster().lane_comm;
    const NodeId node{lane.rank()};
    const NodeId team_leader = grid.team_of(node).nodes.front();
    const NodeId column_leader = grid.column(grid.column_of(node)).nodes.front();
    NcclInvitation mine;
    const auto make_ids = [&] {
      if (node == team_leader) gpu->nccl.new_id(&mine.team);
      if (node == column_leader && grid.teams() > 1) gpu->nccl.new_id(&mine.column);
    };
    job_.step([&] {
      if (gpu != nullptr) attempt(make_ids);
    });
    const std::vector<std::string> all =
        lane.all_gather(node == team_leader || node == column_leader ? packed(mine.team, mine.column) : "");
    const auto made_by = [&](NodeId leader) {
      NcclInvitation ids;
      Unpacker{all[leader.index()]}(ids.team, ids.column);
      return ids;
    };
    return {made_by(team_leader).team, made_by(column_leader).column, route_.network};
  }

  Job& job_;
  const NcclRoute route_;
  Clock::time_point started_;
  Clock::time_point spell_started_;
  bool is_connected_ = false;
};

}  // namespace

NcclConnection connect_nccl(Job& job, const Grid& grid, std::unique_ptr<Gpu> gpu, const NcclRoute& route) {
  NcclConnector connector{job, route};
  if (!connector.connect(grid, std::move(gpu))) return {.obstacle = connector.obstacle};
  return {.has_succeeded = true, .transport = std::move(connector.transport)};
}

}  // namespace datastage
