#include "datastage/stage/salvage.hpp"

#include "datastage/stage/reader.hpp"

namespace datastage {

Salvage::Salvage(const Staging& staging) : staging_{staging} {
  const File& state = staging.workspace.state();
  const Activity activity{"read", state.path()};
  if (staging.options.force || !state.status_of(state_name::salvage)) return;
  directory_ = open_directory(state, state_name::salvage);
  journal_ = Journal::load(directory_);
}

Digest Salvage::digest(const Entry& entry, std::uint64_t block) const {
  return journal_.empty() ? unknown_digest : find_digest(journal_, block_key(entry, block));
}

std::optional<std::uint64_t> Salvage::adopt(const Entry& entry) const {
  if (journal_.empty()) return std::nullopt;
  bool journaled = false;
  entry.for_each_data_range([&](Range blocks) {
    for (std::uint64_t block = blocks.begin; block < blocks.end && !journaled; ++block) {
      journaled = digest(entry, block) != unknown_digest;
    }
  });
  TreeCursor left{directory_, state_name::tree};
  const auto found = journaled ? left.status(entry.path()) : std::nullopt;
  if (!found || found->kind != Kind::file) return std::nullopt;
  staging_.partial.adopt(left.at(entry.path()), entry);
  return found->allocated_bytes;
}

void Salvage::check(const Span& span) const {
  const Entry& entry = staging_.share().entries[span.entry];
  Span written = span;
  while (written.blocks > 0 && digest(entry, written.in_file().end - 1) == unknown_digest) --written.blocks;

  std::vector<BlockDigest> intact;
  TreeCursor partial = staging_.partial.cursor();
  hash_copy(partial, staging_.share(), written, [&](std::uint64_t index, Digest found) {
    staging_.job.threads().check_cancelled();
    const std::uint64_t block = span.first_block + index - span.index;
    if (found == unknown_digest || found != digest(entry, block)) return;
    staging_.holdings.held[index] = 1;
    staging_.holdings.digests[index] = found;
    intact.push_back({block_key(entry, block), found});
  });
  staging_.journal.append(intact);
}

}  // namespace datastage
