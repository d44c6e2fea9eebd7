#pragma once

#include <atomic>
#include <span>

#include "datastage/comm/comm.hpp"
#include "datastage/model/share.hpp"

namespace datastage {

/// Collective over `node_comm`. Several lanes carry parts of each striped file. This gives all of them the
/// flags that any of them has set for it. `flags` is by entry.
inline void merge_flags_of_striped_files(Comm& node_comm, const Share& share,
                                         std::span<std::atomic<std::uint8_t>> flags) {
  std::vector<std::uint64_t> merged;
  for (const std::uint32_t entry : share.striped) merged.push_back(flags[entry]);
  node_comm.reduce(merged, Reduce::bit_or);
  for (std::size_t at = 0; at < merged.size(); ++at)
    flags[share.striped[at]] = static_cast<std::uint8_t>(merged[at]);
}

}  // namespace datastage
