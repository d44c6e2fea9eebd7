#include "datastage/stage/listing.hpp"

#include <algorithm>

#include "datastage/sys/file.hpp"

namespace datastage {
namespace {

constexpr std::uint32_t entries_per_turn = 16384;

void print_sorted(const std::vector<std::string>& texts) {
  std::vector<std::string_view> lines;
  for (const std::string& text : texts) std::ranges::copy(split(text, "\n"), std::back_inserter(lines));
  std::ranges::sort(lines);
  std::string sorted;
  for (const std::string_view line : lines) sorted.append(line).push_back('\n');
  print(sorted);
}

}  // namespace

// Only rank 0 prints, because a launcher may cut and mix the lines of several ranks.
void print_entries(Job& job, const Manifest& entries,
                   const std::function<std::string(std::uint32_t)>& line_for) {
  const Cluster& cluster = job.cluster();
  const std::uint32_t count = cluster.is_on_first_node() ? entries.owned() : 0;
  const std::uint64_t most = cluster.world.reduced(count, Reduce::max);
  for (std::uint32_t begin = 0; begin < most; begin += entries_per_turn) {
    std::string mine;
    for (auto index = begin; index < std::min(count, begin + entries_per_turn); ++index)
      mine += line_for(index);
    const std::vector<std::string> by_lane = cluster.node_comm->gather(mine);
    job.step([&] {
      if (cluster.world.is_root()) print_sorted(by_lane);
    });
  }
}

}  // namespace datastage
