#include "datastage/engine/source_reader.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/stage/survey.hpp"

namespace datastage {
namespace {

/// Fills in the digests that earlier runs noted for the versions that this node may have.
void look_up_digests(Store& store, const History& history) {
  const Share& share = store.share();
  const auto place_of = [&](const Extent* extent) {
    return std::pair{share.entries[extent->entry].version.state, extent->first_block};
  };
  std::vector<const Extent*> wanted;
  std::uint64_t unknown = 0;
  for (const Extent& extent : share.extents) {
    const bool may_be_here =
        store.states.is_comparable(extent.entry) || store.states.is_unfinished(extent.entry);
    if (!may_be_here || !share.entries[extent.entry].version.is_evidence()) continue;
    wanted.push_back(&extent);
    unknown += extent.blocks;
  }
  std::ranges::sort(wanted, {}, place_of);

  const auto note = [&](const BlockDigest& noted) {
    const std::pair earliest{noted.version.state,
                             noted.block - std::min(noted.block, longest_extent_blocks - 1)};
    const std::pair latest{noted.version.state, noted.block};
    for (auto at = std::ranges::lower_bound(wanted, earliest, {}, place_of);
         at != wanted.end() && place_of(*at) <= latest; ++at) {
      const Extent& extent = **at;
      if (noted.block >= extent.in_file().end ||
          !share.entries[extent.entry].version.proves_equal_to(noted.version)) {
        continue;
      }
      const std::uint64_t block = extent.index + noted.block - extent.first_block;
      if (store.blocks.digest(block) != unknown_digest) continue;
      store.blocks.learn_digest(block, noted.digest);
      --unknown;
    }
  };
  history.for_each_block(note, [&] { return unknown == 0; });
}

/// Hashes the blocks of `extent` in `tree` that are still lacking and whose digests are known. Marks those
/// that match as held `there`, and returns whether there are any.
bool find_blocks(Store& store, const Extent& extent, TreeCursor& tree, Held there,
                 const ThreadPool& threads) {
  BlockMap& blocks = store.blocks;
  bool has_found_any = false;
  const auto is_sought = [&](std::uint64_t block) {
    return !blocks.is_held(block) && blocks.digest(block) != unknown_digest;
  };
  const auto compare = [&](std::uint64_t block, Digest digest) {
    threads.check_cancelled();
    if (digest != blocks.digest(block)) return;
    blocks.set_held(block, there);
    has_found_any = true;
  };
  const Rewrite* rewrite = there == Held::published ? store.published_rewrite(extent.entry) : nullptr;
  for_each_subextent(extent, is_sought, [&](const Extent& sought) {
    try_hash_copy(tree, store.share(), sought, compare, rewrite);
  });
  return has_found_any;
}

}  // namespace

void survey_blocks(Job& job, const History& history, Store& store) {
  const auto survey_extent = [&](const Extent& extent, TreeCursor& published) {
    if (store.states.is_comparable(extent.entry)) {
      if (store.states.is_proven(extent.entry)) return store.blocks.set_held(extent, Held::published);
      find_blocks(store, extent, published, Held::published, job.threads());
    }
    if (!store.states.is_unfinished(extent.entry)) return;
    auto unfinished = history.unfinished_tree_with(store.entries()[extent.entry].path());
    if (unfinished && find_blocks(store, extent, *unfinished, Held::partial, job.threads()))
      store.states.mark_resumed(extent.entry);
  };
  job.step([&] {
    look_up_digests(store, history);
    store.for_each_extent(survey_extent);
  });
  store.states.reconcile(*job.cluster().node_comm);
}

}  // namespace datastage
