#pragma once

#include <span>
#include <string>

#include "datastage/model/share.hpp"

// How a dataset is divided among lanes. Each entry has an owning lane, chosen by a hash. Small files stay
// with their owner; large ones are striped, so that all lanes carry the same number of bytes.

namespace datastage {

/// A large file is dealt out in stripes of this many blocks, so that it alone can still fill every lane.
/// No extent is longer.
constexpr std::uint64_t longest_extent_blocks = 128_MiB / block_bytes;

[[nodiscard]] std::size_t lane_of_path(std::string_view path, std::size_t lanes);
/// The lane of its path, or of its link group if it has hard links.
[[nodiscard]] std::size_t owning_lane(const Entry& entry, std::size_t lanes);

/// What a lane tells the others: the bytes of its small files, and its large files.
struct LaneOffer {
  std::uint64_t small_bytes = 0;
  std::string large_entries;
};

[[nodiscard]] LaneOffer make_offer(const Manifest& owned, std::uint64_t dataset_bytes, std::size_t lanes);

/// The share of `lane`, from the offers of all lanes.
[[nodiscard]] Share make_share(Manifest owned, std::vector<LaneOffer> offers, std::size_t lane);

}  // namespace datastage
