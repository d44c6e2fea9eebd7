#include "datastage/engine/source_reader.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/stage/survey.hpp"

namespace datastage {
namespace {

/// Fills in the digests that earlier runs noted for the versions that this node may have.
void look_up_digests(const Staging& staging, const History& history) {
  const Share& share = staging.share();
  Holdings& holdings = staging.holdings;
  const auto place_of = [&](const Extent* extent) {
    return std::pair{share.entries[extent->entry].version.state, extent->first_block};
  };
  std::vector<const Extent*> wanted;
  std::uint64_t unknown = 0;
  for (const Extent& extent : share.extents) {
    const bool may_be_here =
        holdings.is(extent.entry, Fact::comparable) || holdings.is(extent.entry, Fact::salvageable);
    if (!may_be_here || !share.entries[extent.entry].version.is_evidence()) continue;
    wanted.push_back(&extent);
    unknown += extent.blocks;
  }
  std::ranges::sort(wanted, {}, place_of);

  const auto note = [&](const BlockDigest& noted) {
    const std::pair earliest{noted.version.state, noted.block - std::min(noted.block, stripe_blocks - 1)};
    const std::pair latest{noted.version.state, noted.block};
    for (auto at = std::ranges::lower_bound(wanted, earliest, {}, place_of);
         at != wanted.end() && place_of(*at) <= latest; ++at) {
      const Extent& extent = **at;
      if (noted.block >= extent.in_file().end ||
          !share.entries[extent.entry].version.proves_equal_to(noted.version)) {
        continue;
      }
      Digest& digest = holdings.digests[extent.index + noted.block - extent.first_block];
      if (digest != unknown_digest) continue;
      digest = noted.digest;
      --unknown;
    }
  };
  history.for_each_block(note, [&] { return unknown == 0; });
}

/// Hashes the blocks of `extent` in `tree` that are still sought and whose digests are known. Marks those
/// that match as held `there`, and returns whether there are any.
bool find_blocks(const Staging& staging, const Extent& extent, TreeCursor& tree, Held there) {
  Holdings& holdings = staging.holdings;
  bool found_any = false;
  const auto is_sought = [&](std::uint64_t index) {
    return holdings.held[index] == Held::nowhere && holdings.digests[index] != unknown_digest;
  };
  for_each_run(extent, is_sought, [&](const Extent& run) {
    try_hash_copy(tree, staging.share(), run, [&](std::uint64_t index, Digest digest) {
      staging.job.threads().check_cancelled();
      if (digest != holdings.digests[index]) return;
      holdings.held[index] = there;
      found_any = true;
    });
  });
  return found_any;
}

void survey_extent(const Staging& staging, const History& history, const Extent& extent,
                   TreeCursor& published) {
  Holdings& holdings = staging.holdings;
  if (holdings.is(extent.entry, Fact::comparable)) {
    if (holdings.is(extent.entry, Fact::proven)) {
      std::ranges::fill(std::span{holdings.held}.subspan(extent.index, extent.blocks), Held::published);
      return;
    }
    find_blocks(staging, extent, published, Held::published);
  }
  if (!holdings.is(extent.entry, Fact::salvageable)) return;
  auto unfinished = history.salvage_with(staging.entries()[extent.entry].path());
  if (unfinished && find_blocks(staging, extent, *unfinished, Held::partial)) {
    holdings.mark(extent.entry, Fact::resumed);
    holdings.mark(extent.entry, Fact::rebuilt);
  }
}

}  // namespace

void survey_blocks(const Staging& staging, const History& history) {
  staging.job.step([&] {
    look_up_digests(staging, history);
    staging.for_each_extent([&](const Extent& extent, TreeCursor& published) {
      survey_extent(staging, history, extent, published);
    });
  });
  staging.holdings.reconcile(*staging.job.cluster().node_comm);
}

}  // namespace datastage
