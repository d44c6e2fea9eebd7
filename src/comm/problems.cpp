#include "datastage/comm/problems.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "datastage/sys/pack.hpp"

namespace datastage {

void Problems::add(std::string message) {
  const std::lock_guard lock{mutex_};
  ++count_;
  keep(std::move(message));
}

void Problems::clear() {
  count_ = 0;
  first_.clear();
}

void Problems::keep(std::string message) {
  first_.insert(std::move(message));
  if (first_.size() > kept_) first_.erase(std::prev(first_.end()));
}

void Problems::combine(Comm& comm) {
  count_ = comm.reduced(count_, Reduce::sum);
  if (count_ == 0) return;
  const auto take_kept = [&] {
    std::string messages;
    for (const std::string& message : std::exchange(first_, {})) pack(messages, message);
    return messages;
  };
  const auto keep_all = [&](std::string_view messages) {
    for (Unpacker unpack{messages}; !unpack.empty();) {
      std::string message;
      unpack(message);
      keep(std::move(message));
    }
  };
  keep_all(comm.merge(take_kept(), [&](std::string& collected, std::string_view further) {
    keep_all(collected);
    keep_all(further);
    collected = take_kept();
  }));
}

void Problems::combine_first_node(const Cluster& cluster) {
  const int node = cluster.node.value();
  const std::uint64_t first = cluster.world.reduced(count_ > 0 ? node : cluster.nodes(), Reduce::min);
  if (std::cmp_not_equal(first, node)) clear();
  combine(cluster.world);
}

std::string Problems::lines(std::string_view prefix) const {
  std::string text;
  for (const std::string& message : first_) text += fmt::format("{}{}\n", prefix, message);
  if (count_ > first_.size()) text += fmt::format("{}and {} more\n", prefix, count_ - first_.size());
  return text.substr(0, text.size() - 1);
}

}  // namespace datastage
