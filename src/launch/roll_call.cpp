#include "datastage/launch/roll_call.hpp"

#include "datastage/sys/pack.hpp"

namespace datastage {

RollCall::RollCall(const Watchdog& watchdog, const Comm& world)
    : watchdog_{watchdog}, network_{world.network()}, parent_{world.parent()}, watcher_{parent_} {
  for (const WorldRank child : world.children_of(world.rank())) last_heard_[child] = {};
  if (world.size() == 1) return;
  // With several nodes, this is a rank of another node, which outlives rank 0 if their node hangs.
  const WorldRank watcher_of_root = world.children_of(0).back();
  if (world.is_root()) watcher_ = watcher_of_root;
  if (network_.rank() == watcher_of_root) last_heard_[world.world_rank_of(0)] = {};
}

void RollCall::poll() {
  if (!watcher_ || watchdog_.silence() < 2 * interval()) return;
  listen();
  if (since(last_call_) < interval()) return;
  const bool is_first_call = since(last_call_) > 3 * interval();
  last_call_ = Clock::now();
  send(*watcher_, network_.rank(), News::present);
  for (auto& [rank, heard] : last_heard_) {
    if (is_first_call) heard = last_call_;
    if (since(heard) < 2.5 * interval()) continue;
    suspect(rank);
    if (parent_ && parent_ != rank) send(*parent_, rank, News::silent);
  }
}

void RollCall::listen() {
  while (const auto message = network_.try_receive(std::nullopt, Tag::roll_call)) {
    WorldRank rank;
    News news = News::present;
    Unpacker{*message}(rank, news);
    if (news == News::present) {
      last_heard_[rank] = Clock::now();
      continue;
    }
    if (parent_ && parent_ != rank) send(*parent_, rank, news);
    if (news == News::signed_off) has_any_signed_off_ = true;
    if (news == News::silent && !parent_) suspect(rank);
  }
}

void RollCall::sign_off() {
  if (watcher_) send(*watcher_, network_.rank(), News::signed_off);
}

std::optional<WorldRank> RollCall::silent_rank() const {
  if (since(suspected_at_) > 3 * interval()) return std::nullopt;
  return suspect_.load();
}

void RollCall::suspect(WorldRank rank) {
  suspect_ = rank;
  suspected_at_ = Clock::now();
}

void RollCall::send(WorldRank receiver, WorldRank about, News news) {
  network_.send(receiver, Tag::roll_call, std::make_shared<const std::string>(packed(about, news)));
}

}  // namespace datastage
