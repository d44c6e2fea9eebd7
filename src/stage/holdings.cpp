#include "datastage/stage/holdings.hpp"

namespace datastage {

void Holdings::distrust(std::uint32_t entry) {
  const std::lock_guard lock{mutex_};
  distrusted_.push_back(entry);
}

bool Holdings::reconcile(Comm& crew) {
  for (const std::uint32_t entry : std::exchange(distrusted_, {})) standings[entry] = Standing::missing;

  std::vector<std::uint64_t> shared;
  shared.reserve(share_.striped.size());
  for (const std::uint32_t entry : share_.striped) {
    shared.push_back(static_cast<std::uint64_t>(standings[entry]));
  }
  crew.reduce(shared, Reduce::max);
  for (std::size_t at = 0; at < shared.size(); ++at) {
    standings[share_.striped[at]] = static_cast<Standing>(shared[at]);
  }

  for (std::uint32_t index = 0; index < share_.entries.owned(); ++index) {
    const bool follows_first_name = !is_published(standings[share_.entries.first_name(index)]);
    if (follows_first_name && is_published(standings[index])) standings[index] = Standing::missing;
  }
  for (const Span& span : share_.spans) {
    if (standings[span.entry] != Standing::missing) continue;
    std::ranges::fill(std::span{held}.subspan(span.index, span.blocks), 0);
    std::ranges::fill(std::span{digests}.subspan(span.index, span.blocks), unknown_digest);
  }
  return std::ranges::find(standings, Standing::missing) != standings.end();
}

}  // namespace datastage
