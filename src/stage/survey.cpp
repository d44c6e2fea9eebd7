#include <fmt/core.h>

#include <array>
#include <unordered_map>

#include "datastage/sink/room.hpp"
#include "datastage/sink/type_change.hpp"
#include "datastage/stage/reader.hpp"
#include "datastage/stage/salvage.hpp"

namespace datastage {
namespace {

/// Beyond this many new files on a node, one sync of the file system is cheaper than one for each.
constexpr std::uint64_t most_files_synced_singly = 64;

void refuse_entry_named_as_state(const Staging& staging) {
  const Target& target = staging.workspace.target();
  const auto inside = below(target.path, target.state);
  if (!inside || !staging.share().entries.find(*inside)) return;
  throw Error{Exit::usage, fmt::format("the source has an entry where datastage keeps its records, {}; "
                                       "leave it out with --exclude",
                                       quote(target.state))};
}

class Surveyor {
 public:
  explicit Surveyor(const Staging& staging)
      : staging_{staging},
        entries_{staging.share().entries},
        holdings_{staging.holdings},
        salvage_{staging},
        type_changes_{staging.workspace, staging.record} {
    for (std::uint32_t index = 0; index < entries_.owned(); ++index) {
      if (entries_.first_name(index) != index) ++further_names_[entries_.first_name(index)];
    }
  }

  /// Finds the standing of each entry that this lane owns.
  void judge_entries() {
    staging_.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
      const Entry& entry = entries_[index];
      const EntryActivity activity{"stat", staging_.workspace.target(), entry.path()};
      Standing& standing = holdings_.standings[index] = judge(index, published);
      if (standing != Standing::missing || !entries_.has_content(index)) return;
      if (const auto allocated = salvage_.adopt(entry)) {
        standing = Standing::resumed;
        unfilled_bytes_ += entry.data_bytes() - std::min(entry.data_bytes(), *allocated);
      }
    });
  }

  /// Finds which of the blocks that this lane carries are here, and their digests.
  void check_blocks() {
    const std::vector<Span>& spans = staging_.share().spans;
    const auto check = [&](std::uint32_t at, TreeCursor& published) {
      const Standing standing = holdings_.standings[spans[at].entry];
      if (is_published(standing)) look_up_digests(spans[at]);
      if (standing != Standing::suspect && standing != Standing::resumed) return;
      const EntryActivity activity{"read", staging_.workspace.target(), entries_[spans[at].entry].path()};
      standing == Standing::resumed ? salvage_.check(spans[at]) : check_suspect(spans[at], published);
    };
    for_each_published(staging_.job.threads(), staging_.workspace, spans.size(), check);
  }

  /// What the entries that this lane owns will add to the file system.
  [[nodiscard]] Room room_needed() const {
    Room room{unfilled_bytes_};
    for (std::uint32_t index = 0; index < entries_.owned(); ++index) {
      if (holdings_.standings[index] != Standing::missing) continue;
      room.inodes += entries_.first_name(index) == index ? 1 : 0;
      room.bytes += entries_.has_content(index) ? round_up(entries_[index].data_bytes(), page_bytes) : 0;
    }
    return room;
  }

 private:
  /// A run that was killed as it published has its digests in the journal only.
  [[nodiscard]] Digest known_digest(const Entry& entry, std::uint64_t block) const {
    const Digest journaled = salvage_.digest(entry, block);
    return journaled != unknown_digest ? journaled : staging_.record.digest(block_key(entry, block));
  }

  /// The first block with data stands for the file; a file without any has nothing to get wrong.
  [[nodiscard]] bool is_recorded(const Entry& entry) const {
    std::optional<std::uint64_t> first;
    entry.for_each_data_range([&](Range blocks) { first = first.value_or(blocks.begin); });
    return first ? known_digest(entry, *first) != unknown_digest : entry.size == 0;
  }

  Standing judge(std::uint32_t index, TreeCursor& published) {
    const Entry& entry = entries_[index];
    const EntryMatch copy = compare_entry(entries_, index, published);
    if (copy.mismatch == Mismatch::kind) {
      type_changes_.require_harmless(entry, copy.found,
                                     below_operand(staging_.dataset.operands, entry).empty());
    }
    if (copy.mismatch != Mismatch::none && copy.mismatch != Mismatch::mode) return Standing::missing;
    if (entry.kind == Kind::directory) return Standing::current;
    if (staging_.options.force || staging_.record.state() == Record::State::damaged) return Standing::missing;
    if (!entries_.has_content(index)) return Standing::current;

    const Standing standing = judge_file(index, copy.found);
    const bool filled_in = standing == Standing::suspect && entry.sparse && !has_its_holes(entry, published);
    return filled_in ? Standing::missing : standing;
  }

  [[nodiscard]] Standing judge_file(std::uint32_t index, const Status& found) const {
    const Entry& entry = entries_[index];
    // On a coarse clock two versions can have one mtime, so only the record can tell which this is.
    if (found.mtime != entry.mtime() && !is_recorded(entry)) return Standing::missing;
    if (found.ctime > staging_.record.sealed()) {
      return found.mode == entry.mode ? Standing::suspect : Standing::missing;
    }
    // The source has parted names that were staged as one file. A chmod in place would reach them all.
    const auto further = further_names_.find(index);
    if (found.names > 1 + (further == further_names_.end() ? 0 : further->second)) return Standing::missing;
    return found.mode == entry.mode ? Standing::current : Standing::retouch;
  }

  static bool has_its_holes(const Entry& entry, TreeCursor& published) try {
    return holes_are_zero(entry, published);
  } catch (const Error&) {
    return false;
  }

  void look_up_digests(const Span& span) {
    for (std::uint32_t block = 0; block < span.blocks; ++block) {
      holdings_.held[span.index + block] = 1;
      holdings_.digests[span.index + block] = known_digest(entries_[span.entry], span.first_block + block);
    }
  }

  void check_suspect(const Span& span, TreeCursor& published) try {
    const auto known = std::span{holdings_.digests}.subspan(span.index, span.blocks);
    if (std::ranges::count(known, unknown_digest) == span.blocks) return;
    bool intact = true;
    hash_copy(published, staging_.share(), span, [&](std::uint64_t index, Digest found) {
      staging_.job.threads().check_cancelled();
      intact &= holdings_.digests[index] == unknown_digest || holdings_.digests[index] == found;
    });
    if (!intact) holdings_.distrust(span.entry);
  } catch (const Error&) {
    holdings_.distrust(span.entry);
  }

  const Staging& staging_;
  const Manifest& entries_;
  Holdings& holdings_;
  const Salvage salvage_;
  TypeChanges type_changes_;
  std::unordered_map<std::uint32_t, std::uint64_t> further_names_;  ///< How many, by first name.
  std::atomic<std::uint64_t> unfilled_bytes_{0};
};

}  // namespace

void survey(const Staging& staging, std::uint64_t buffer_bytes) {
  Job& job = staging.job;
  Comm& crew = *job.cluster().crew;
  std::unique_ptr<Surveyor> surveyor;
  job.step([&] {
    refuse_entry_named_as_state(staging);
    surveyor = std::make_unique<Surveyor>(staging);
    surveyor->judge_entries();
  });
  staging.holdings.reconcile(crew);
  job.step([&] { surveyor->check_blocks(); });
  staging.holdings.reconcile(crew);

  const Room room = surveyor->room_needed();
  const std::uint64_t unpublished =
      std::ranges::count_if(staging.holdings.standings, std::not_fn(is_published));
  std::array sums{room.bytes, room.inodes, buffer_bytes, unpublished};
  crew.reduce(sums, Reduce::sum);
  staging.partial.sync_each_file(sums[3] <= most_files_synced_singly);
  job.step([&] {
    if (!job.cluster().leads()) return;
    const Workspace& workspace = staging.workspace;
    if (staging.record.state() == Record::State::damaged && !staging.options.job.quiet) {
      warn(fmt::format("the record in {} is damaged or of an unknown version; staging everything again",
                       quote(workspace.target().state)));
    }
    remove_tree(workspace.state(), state_name::salvage);
    require_room(workspace.state(), workspace.target().shown, {sums[0], sums[1]}, sums[2]);
  });
}

}  // namespace datastage
