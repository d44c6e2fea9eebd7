#include "datastage/schedule/lanes.hpp"

#include <numeric>

namespace datastage {
namespace {

/// Files that make up less of a lane than this even out by chance. It also bounds how many files are large.
constexpr std::uint64_t large_files_per_lane = 4096;

void carry(Share& share, std::uint32_t entry, Range blocks) {
  for (std::uint64_t first = blocks.begin; first < blocks.end; first += longest_extent_blocks) {
    const auto count = static_cast<std::uint32_t>(std::min(longest_extent_blocks, blocks.end - first));
    share.extents.push_back({entry, count, first, share.blocks});
    share.blocks += count;
  }
}

/// Gives each stripe to the lane with the least load, up to an equal share of the total.
void deal_stripes(Share& share, std::vector<std::uint64_t> loads, std::size_t lane) {
  std::uint64_t total = std::reduce(loads.begin(), loads.end());
  for (const std::uint32_t index : share.striped) total += share.entries[index].data_bytes();
  const std::uint64_t fair = divide_up(total, loads.size());

  for (const std::uint32_t index : share.striped) {
    const Entry& entry = share.entries[index];
    entry.for_each_data_range([&](Range rest) {
      while (rest.size() > 0) {
        const auto lightest = std::ranges::min_element(loads);
        const std::uint64_t room = divide_up(fair - *lightest, block_bytes);
        const Range stripe{rest.begin, rest.begin + std::min({room, longest_extent_blocks, rest.size()})};
        if (&*lightest == &loads[lane]) carry(share, index, stripe);
        *lightest += entry.bytes_of(stripe).size();
        rest.begin = stripe.end;
      }
    });
  }
}

}  // namespace

std::size_t lane_of_path(std::string_view path, std::size_t lanes) { return digest_of(path) % lanes; }

std::size_t owning_lane(const Entry& entry, std::size_t lanes) {
  return entry.link_group != 0 ? (entry.link_group >> 1U) % lanes : lane_of_path(entry.path(), lanes);
}

LaneOffer make_offer(const Manifest& owned, std::uint64_t dataset_bytes, std::size_t lanes) {
  const std::uint64_t largest_small =
      std::max(small_file_bytes, dataset_bytes / lanes / large_files_per_lane);
  LaneOffer offer;
  for (std::uint32_t index = 0; index < owned.size(); ++index) {
    if (!owned.has_content(index)) continue;
    if (const std::uint64_t bytes = owned[index].data_bytes(); bytes > largest_small) {
      offer.large_entries += owned[index].bytes();
    } else {
      offer.small_bytes += bytes;
    }
  }
  return offer;
}

Share make_share(Manifest owned, std::vector<LaneOffer> offers, std::size_t lane) {
  Share share{std::move(owned)};
  Manifest& entries = share.entries;
  std::vector<bool> is_striped(entries.owned());
  std::vector<std::uint64_t> loads;
  for (LaneOffer& offer : offers) {
    loads.push_back(offer.small_bytes);
    if (&offer == &offers[lane]) {
      for_each_entry(offer.large_entries, [&](const Entry& entry) {
        is_striped[share.striped.emplace_back(entries.find(entry.path()).value_or(0))] = true;
      });
    } else {
      for (auto guest = entries.add_guests(std::move(offer.large_entries)); guest < entries.size(); ++guest) {
        share.striped.push_back(guest);
      }
    }
  }
  std::ranges::sort(share.striped, {}, [&](std::uint32_t index) { return entries[index].path(); });

  share.extents.reserve(entries.size());
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (!entries.has_content(index) || is_striped[index]) continue;
    entries[index].for_each_data_range([&](Range blocks) { carry(share, index, blocks); });
  }
  deal_stripes(share, std::move(loads), lane);
  return share;
}

}  // namespace datastage
