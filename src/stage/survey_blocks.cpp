#include "datastage/plan/lanes.hpp"
#include "datastage/stage/reader.hpp"
#include "datastage/stage/survey.hpp"

namespace datastage {
namespace {

/// Fills in the digests that earlier runs noted for the versions that this node may have.
void look_up_digests(const Staging& staging, const History& history) {
  const Share& share = staging.share();
  Holdings& holdings = staging.holdings;
  const auto place_of = [&](const Span* span) {
    return std::pair{share.entries[span->entry].version.state, span->first_block};
  };
  std::vector<const Span*> wanted;
  std::uint64_t unknown = 0;
  for (const Span& span : share.spans) {
    const bool may_be_here =
        holdings.is(span.entry, Fact::comparable) || holdings.is(span.entry, Fact::salvageable);
    if (!may_be_here || !share.entries[span.entry].version.is_evidence()) continue;
    wanted.push_back(&span);
    unknown += span.blocks;
  }
  std::ranges::sort(wanted, {}, place_of);

  const auto note = [&](const BlockDigest& noted) {
    const std::pair earliest{noted.version.state, noted.block - std::min(noted.block, stripe_blocks - 1)};
    const std::pair latest{noted.version.state, noted.block};
    for (auto at = std::ranges::lower_bound(wanted, earliest, {}, place_of);
         at != wanted.end() && place_of(*at) <= latest; ++at) {
      const Span& span = **at;
      if (noted.block >= span.in_file().end ||
          !share.entries[span.entry].version.proves_equal_to(noted.version)) {
        continue;
      }
      Digest& digest = holdings.digests[span.index + noted.block - span.first_block];
      if (digest != unknown_digest) continue;
      digest = noted.digest;
      --unknown;
    }
  };
  history.for_each_block(note, [&] { return unknown == 0; });
}

/// Hashes the blocks of `span` in `tree` that are still sought and whose digests are known. Marks those that
/// match as held `there`, and returns whether there are any.
bool find_blocks(const Staging& staging, const Span& span, TreeCursor& tree, Held there) {
  Holdings& holdings = staging.holdings;
  bool found_any = false;
  const auto is_sought = [&](std::uint64_t index) {
    return holdings.held[index] == Held::nowhere && holdings.digests[index] != unknown_digest;
  };
  for_each_run(span, is_sought, [&](const Span& run) {
    try_hash_copy(tree, staging.share(), run, [&](std::uint64_t index, Digest digest) {
      staging.job.threads().check_cancelled();
      if (digest != holdings.digests[index]) return;
      holdings.held[index] = there;
      found_any = true;
    });
  });
  return found_any;
}

void survey_span(const Staging& staging, const History& history, const Span& span, TreeCursor& published) {
  Holdings& holdings = staging.holdings;
  if (holdings.is(span.entry, Fact::comparable)) {
    if (holdings.is(span.entry, Fact::proven)) {
      std::ranges::fill(std::span{holdings.held}.subspan(span.index, span.blocks), Held::published);
      return;
    }
    find_blocks(staging, span, published, Held::published);
  }
  if (!holdings.is(span.entry, Fact::salvageable)) return;
  auto unfinished = history.salvage_with(staging.entries()[span.entry].path());
  if (unfinished && find_blocks(staging, span, *unfinished, Held::partial)) {
    holdings.mark(span.entry, Fact::resumed);
    holdings.mark(span.entry, Fact::rebuilt);
  }
}

}  // namespace

void survey_blocks(const Staging& staging, const History& history) {
  staging.job.step([&] {
    look_up_digests(staging, history);
    staging.for_each_span(
        [&](const Span& span, TreeCursor& published) { survey_span(staging, history, span, published); });
  });
  staging.holdings.reconcile(*staging.job.cluster().crew);
}

}  // namespace datastage
