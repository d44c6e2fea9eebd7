#include <fmt/core.h>

#include <array>

#include "datastage/sink/room.hpp"
#include "datastage/stage/reader.hpp"
#include "datastage/stage/staging.hpp"
#include "datastage/sys/activity.hpp"

namespace datastage {
namespace {

/// Beyond this many new files on a node, one sync of the file system is cheaper than one for each.
constexpr std::uint64_t most_files_synced_singly = 64;

class Surveyor {
 public:
  explicit Surveyor(const Staging& staging)
      : staging_{staging}, entries_{staging.share().entries}, holdings_{staging.holdings} {}

  /// Finds the standing of each entry that this lane owns.
  void judge_entries() {
    const File& state = staging_.workspace.state();
    if (const auto left = state.status_of(state_name::salvage); left && !staging_.options.force) {
      salvage_ = open_directory(state, state_name::salvage);
      journal_ = Journal::load(salvage_);
    }
    if (const auto inside = below(staging_.workspace.target().path, state.path());
        inside && entries_.find(*inside)) {
      throw Error{Exit::usage, fmt::format("the source has an entry where datastage keeps its records, {}; "
                                           "leave it out with --exclude",
                                           quote(state.path()))};
    }
    staging_.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
      const std::string shown = staging_.workspace.target().shown_path(entries_[index].path());
      const Activity activity{"stat", shown};
      Standing& standing = holdings_.standings[index];
      standing = judge(index, published);
      if (standing == Standing::missing && resume(index)) standing = Standing::resumed;
    });
  }

  /// Finds which of the blocks that this lane carries are here, and their digests.
  void check_blocks() {
    const std::vector<Span>& spans = staging_.share().spans;
    const std::size_t grain = std::clamp<std::size_t>(spans.size() / 64, 1, 256);
    staging_.job.threads().for_runs(spans.size(), grain, [&](std::size_t begin, std::size_t end) {
      TreeCursor published = staging_.workspace.published();
      TreeCursor partial = staging_.partial.cursor();
      for (const Span& span : std::span{spans}.subspan(begin, end - begin)) {
        if (is_published(holdings_.standings[span.entry])) check_published(span, published);
        if (holdings_.standings[span.entry] == Standing::resumed) check_resumed(span, partial);
      }
    });
  }

  /// What the entries that this lane owns will add to the file system.
  [[nodiscard]] Room room_needed() const {
    Room room;
    for (std::uint32_t index = 0; index < entries_.owned(); ++index) {
      if (holdings_.standings[index] != Standing::missing) continue;
      room.inodes += entries_.first_name(index) == index ? 1 : 0;
      room.bytes += entries_.has_content(index) ? round_up(entries_[index].data_bytes(), page_bytes) : 0;
    }
    room.bytes += unfilled_bytes_;
    return room;
  }

 private:
  [[nodiscard]] Digest known_digest(const Entry& entry, std::uint64_t block) const {
    const std::uint64_t key = block_key(entry, block);
    // A run that was killed as it published has its digests in the journal only.
    const Digest journaled = find_digest(journal_, key);
    return journaled != unknown_digest ? journaled : staging_.record.digest(key);
  }

  /// The first block with data stands for the file; a file without any has nothing to get wrong.
  [[nodiscard]] bool is_recorded(const Entry& entry) const {
    std::optional<std::uint64_t> first;
    entry.for_each_data_range([&](Range blocks) { first = first.value_or(blocks.begin); });
    return first ? known_digest(entry, *first) != unknown_digest : entry.size == 0;
  }

  Standing judge(std::uint32_t index, TreeCursor& published) const {
    const Entry& entry = entries_[index];
    const auto found = published.status(entry.path());
    if (!found) return Standing::missing;
    if (found->kind != entry.kind) {
      refuse_if_precious(entry, *found, published);
      return Standing::missing;
    }
    if (entry.kind == Kind::directory) return Standing::current;
    if (staging_.options.force || staging_.record.state() == Record::State::damaged) return Standing::missing;
    if (entry.kind == Kind::link) {
      const Place place = published.at(entry.path());
      if (place.directory.read_link(place.name) != entry.detail()) return Standing::missing;
      return is_truncation_of(found->mtime, entry.mtime()) ? Standing::current : Standing::missing;
    }
    if (const std::uint32_t first = entries_.first_name(index); first != index) {
      const auto other = staging_.workspace.published().status(entries_[first].path());
      return other && other->inode == found->inode ? Standing::current : Standing::missing;
    }
    return judge_file(entry, *found);
  }

  [[nodiscard]] Standing judge_file(const Entry& entry, const Status& found) const {
    // On a coarse clock two versions can have one mtime, so only the record can tell which this is.
    const bool same_time =
        found.mtime == entry.mtime() || (is_truncation_of(found.mtime, entry.mtime()) && is_recorded(entry));
    if (found.size != entry.size || !same_time) return Standing::missing;
    const bool touched = found.ctime > staging_.record.sealed();
    if (found.mode == entry.mode) return touched ? Standing::suspect : Standing::current;
    // A chmod in place would also reach whatever other names somebody has given the file.
    return touched || (found.names > 1 && entry.link_group == 0) ? Standing::missing : Standing::retouch;
  }

  /// cp replaces no directory by a file, nor a file by a directory. datastage does, where it staged them.
  void refuse_if_precious(const Entry& entry, const Status& found, TreeCursor& published) const {
    const bool is_directory = found.kind == Kind::directory;
    if (is_directory == (entry.kind == Kind::directory) || found.kind == Kind::link) return;
    bool replaceable = false;
    if (below_operand(staging_.dataset.operands, entry).empty()) {
      staging_.record.for_each_listed([&](const Listed& listed) {
        replaceable |= listed.path == entry.path() && listed.kind == found.kind;
      });
    } else {
      replaceable = staging_.record.state() != Record::State::absent || !is_directory ||
                    published.open(entry.path(), O_PATH).names().empty();
    }
    if (replaceable) return;
    throw Error{
        Exit::usage,
        fmt::format("cannot overwrite the {}directory {} with a {}directory", is_directory ? "" : "non-",
                    quote(staging_.workspace.target().shown_path(entry.path())), is_directory ? "non-" : "")};
  }

  /// Takes a file over from a killed run, if that run wrote any of this version.
  bool resume(std::uint32_t index) {
    const Entry& entry = entries_[index];
    if (journal_.empty() || !entries_.has_content(index)) return false;
    bool journaled = false;
    entry.for_each_data_range([&](Range blocks) {
      for (std::uint64_t block = blocks.begin; block < blocks.end && !journaled; ++block) {
        journaled = find_digest(journal_, block_key(entry, block)) != unknown_digest;
      }
    });
    TreeCursor salvaged{salvage_, state_name::tree};
    const auto left = journaled ? salvaged.status(entry.path()) : std::nullopt;
    if (!left || left->kind != Kind::file) return false;
    staging_.partial.adopt(salvaged.at(entry.path()), entry);
    unfilled_bytes_ += entry.data_bytes() - std::min(entry.data_bytes(), left->allocated_bytes);
    return true;
  }

  void check_published(const Span& span, TreeCursor& published) {
    bool any_known = false;
    for (std::uint32_t block = 0; block < span.blocks; ++block) {
      holdings_.held[span.index + block] = 1;
      holdings_.digests[span.index + block] = known_digest(entries_[span.entry], span.first_block + block);
      any_known |= holdings_.digests[span.index + block] != unknown_digest;
    }
    if (holdings_.standings[span.entry] != Standing::suspect || !any_known) return;
    try {
      hash_copy(published, staging_.share(), span, [&](std::uint64_t index, Digest digest) {
        const Digest known = holdings_.digests[index];
        if (known != unknown_digest && known != digest) holdings_.distrust(span.entry);
      });
    } catch (const Error&) {
      holdings_.distrust(span.entry);
    }
  }

  void check_resumed(const Span& span, TreeCursor& partial) {
    const auto key_of = [&](std::uint64_t index) {
      return block_key(entries_[span.entry], span.first_block + index - span.index);
    };
    Span written = span;
    while (written.blocks > 0 &&
           find_digest(journal_, key_of(span.index + written.blocks - 1)) == unknown_digest) {
      --written.blocks;
    }
    std::vector<BlockDigest> intact;
    hash_copy(partial, staging_.share(), written, [&](std::uint64_t index, Digest digest) {
      if (find_digest(journal_, key_of(index)) != digest) return;
      holdings_.held[index] = 1;
      holdings_.digests[index] = digest;
      intact.push_back({key_of(index), digest});
    });
    staging_.journal.append(intact);
  }

  const Staging& staging_;
  const Manifest& entries_;
  Holdings& holdings_;
  File salvage_;
  std::vector<BlockDigest> journal_;
  std::atomic<std::uint64_t> unfilled_bytes_{0};
};

}  // namespace

void survey(const Staging& staging, std::uint64_t buffer_bytes) {
  Job& job = staging.job;
  Comm& crew = *job.cluster().crew;
  Surveyor surveyor{staging};
  job.step([&] { surveyor.judge_entries(); });
  staging.holdings.reconcile(crew);
  job.step([&] { surveyor.check_blocks(); });
  staging.holdings.reconcile(crew);

  const Room room = surveyor.room_needed();
  const auto unpublished = std::ranges::count_if(staging.holdings.standings, std::not_fn(is_published));
  std::array<std::uint64_t, 4> sums{room.bytes, room.inodes, buffer_bytes,
                                    static_cast<std::uint64_t>(unpublished)};
  crew.reduce(sums, Reduce::sum);
  staging.partial.sync_each_file(sums[3] <= most_files_synced_singly);
  job.step([&] {
    if (!job.cluster().leads()) return;
    const Workspace& workspace = staging.workspace;
    remove_tree(workspace.state(), state_name::salvage);
    require_room(workspace.state(), workspace.target().shown, {sums[0], sums[1]}, sums[2]);
  });
}

}  // namespace datastage
