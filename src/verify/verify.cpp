#include "datastage/verify/verify.hpp"

#include <fmt/core.h>

#include <array>

#include "datastage/sink/workspace.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_differences_shown = 200;

std::string_view kind_name(Kind kind) {
  constexpr std::array names{"file", "directory", "link", "special file"};
  return names.at(static_cast<std::size_t>(kind));
}

class Verifier {
 public:
  Verifier(Job& job, const Share& share, const Workspace& workspace)
      : job_{job}, share_{share}, workspace_{workspace}, holdings_{share} {}

  /// Hashes this node's part of the lane's share at the source, as staging would read it.
  void hash_source(const Options& options, const Dataset& dataset, Volume& volume) {
    const std::uint64_t thread_bytes =
        std::min(options.read_bytes, options.memory_bytes / job_.thread_count() / 2);
    const Sizing sizing = size_buffers(most_pool_bytes, thread_bytes, job_.cluster().lane->size());
    std::vector<Span> mine;
    Planner planner{share_, std::vector<Supplier>(share_.blocks, from_source), sizing};
    for (Round round; !(round = planner.next()).empty();) {
      const auto chunk = std::ranges::find(round, job_.cluster().lane->rank(), &Chunk::reader);
      if (chunk != round.end()) std::ranges::transform(chunk->pieces, std::back_inserter(mine), &Piece::span);
    }

    SourceReader reader{dataset, options.read_bytes, job_.timeout()};
    job_.threads().for_each(mine.size(), [&](std::size_t at) {
      const Range bytes = share_.bytes_of(mine[at]);
      const auto buffer = thread_scratch(round_up(bytes.size(), page_bytes));
      for_each_block(reader.read(share_.entries[mine[at].entry], bytes, buffer),
                     [&](std::size_t block, auto content) {
                       holdings_.digests[mine[at].index + block] = digest_of(content);
                     });
      volume.from_source += bytes.size();
    });
  }

  /// Collective over the world.
  void compare() {
    const Cluster& cluster = job_.cluster();
    cluster.lane->reduce(holdings_.digests, Reduce::bit_or);
    job_.step([&] { with_cursor(share_.entries.owned(), &Verifier::compare_entry); });
    holdings_.reconcile(*cluster.crew);
    const std::vector<Standing> before = holdings_.standings;
    job_.step([&] { with_cursor(share_.spans.size(), &Verifier::compare_span); });
    holdings_.reconcile(*cluster.crew);
    for (std::uint32_t index = 0; index < share_.entries.owned(); ++index) {
      if (holdings_.standings[index] != before[index])
        note(differences, share_.entries[index].path(), "differs in content");
    }
  }

  /// Collective over the world. Each lane lists the directories that it owns, and asks all lanes about the
  /// names.
  void find_extras() {
    std::string names;
    job_.step([&] {
      with_cursor(share_.entries.owned(), &Verifier::list_directory);
      names = std::move(unknown_);
    });
    const std::vector<std::string> asked = job_.cluster().crew->all_gather(names);
    std::vector<std::string_view> paths;
    for (const std::string& part : asked) {
      for (Unpacker unpack{part}; !unpack.empty();) unpack(paths.emplace_back());
    }
    std::vector<std::uint64_t> known(paths.size());
    std::ranges::transform(paths, known.begin(),
                           [&](auto path) { return share_.entries.find(path).has_value(); });
    job_.cluster().crew->reduce(known, Reduce::max);
    for (std::size_t at = 0; at < paths.size() && job_.cluster().leads(); ++at) {
      if (known[at] == 0) note(extras, paths[at], "is extra");
    }
  }

  Problems differences{most_differences_shown};
  Problems extras{most_differences_shown};

 private:
  void with_cursor(std::size_t count, void (Verifier::*work)(std::uint32_t, TreeCursor&)) {
    job_.threads().for_runs(count, std::clamp<std::size_t>(count / 256, 1, 256),
                            [&](std::size_t begin, std::size_t end) {
                              TreeCursor cursor = workspace_.published();
                              for (std::size_t index = begin; index < end; ++index)
                                std::invoke(work, this, static_cast<std::uint32_t>(index), cursor);
                            });
  }

  void note(Problems& problems, std::string_view path, std::string_view what) {
    problems.add(fmt::format("{}: {} {}", escaped(job_.cluster().hosts[job_.cluster().node]),
                             quote(workspace_.target().shown_path(path)), what));
  }

  [[nodiscard]] std::string difference(std::uint32_t index, TreeCursor& cursor) const {
    const Entry& entry = share_.entries[index];
    const auto found = cursor.status(entry.path());
    if (!found) return "is missing";
    if (found->kind != entry.kind)
      return fmt::format("is a {}, not a {}", kind_name(found->kind), kind_name(entry.kind));
    if (entry.kind == Kind::link) {
      const Place place = cursor.at(entry.path());
      const std::string text = place.directory.read_link(place.name);
      return text == entry.detail() ? ""
                                    : fmt::format("points to {}, not {}", quote(text), quote(entry.detail()));
    }
    if (entry.kind == Kind::file && found->size != entry.size) {
      return fmt::format("has {} bytes, not {}", found->size, entry.size);
    }
    if (const std::uint32_t first = share_.entries.first_name(index); first != index) {
      const auto other = workspace_.published().status(share_.entries[first].path());
      return other && other->inode == found->inode ? "" : "is no longer a hard link";
    }
    if (entry.sparse && !holes_are_zero(entry, cursor.open(entry.path(), O_RDONLY | O_DIRECT)))
      return "differs in content";
    if (entry.kind == Kind::file && !is_truncation_of(found->mtime, entry.mtime())) return "differs in mtime";
    // The root may be a scratch directory whose mode is not the user's to set.
    const bool exempt =
        entry.kind == Kind::directory &&
        below(workspace_.target().path + std::string{entry.path()}, workspace_.target().state);
    return found->mode == entry.mode || exempt
               ? ""
               : fmt::format("has mode {:04o}, not {:04o}", found->mode, entry.mode);
  }

  static bool holes_are_zero(const Entry& entry, const File& copy) {
    std::vector<Range> in_source;
    entry.for_each_data_range([&](Range blocks) { in_source.push_back(blocks); });
    for (const Range& blocks : blocks_covering(copy.data_ranges(entry.size))) {
      for (std::uint64_t block = blocks.begin; block < blocks.end; ++block) {
        const auto data = std::ranges::upper_bound(in_source, block, {}, &Range::end);
        if (data != in_source.end() && data->begin <= block) continue;
        const auto content = read_copy(copy, entry.bytes_of({block, block + 1}), thread_scratch(block_bytes));
        if (std::ranges::any_of(content, [](std::byte byte) { return byte != std::byte{}; })) return false;
      }
    }
    return true;
  }

  void compare_entry(std::uint32_t index, TreeCursor& cursor) {
    const std::string_view path = share_.entries[index].path();
    const std::string what = difference(index, cursor);
    if (what.empty()) return;
    note(differences, path, what);
    holdings_.distrust(index);
  }

  void compare_span(std::uint32_t at, TreeCursor& cursor) {
    const Span& span = share_.spans[at];
    if (!is_published(holdings_.standings[span.entry])) return;
    bool same = true;
    try {
      hash_copy(cursor, share_, span,
                [&](std::uint64_t index, Digest digest) { same &= digest == holdings_.digests[index]; });
    } catch (const Error& error) {
      note(differences, share_.entries[span.entry].path(), fmt::format("is unreadable: {}", error.what()));
    }
    if (!same) holdings_.distrust(span.entry);
  }

  void list_directory(std::uint32_t index, TreeCursor& cursor) {
    const Entry& entry = share_.entries[index];
    if (entry.kind != Kind::directory ||
        cursor.status(entry.path()).value_or(Status{}).kind != Kind::directory)
      return;
    Activity activity{"list", entry.path()};
    std::string names;
    cursor.open(entry.path(), O_PATH).list([&](std::string_view name) {
      const std::string path = joined(entry.path(), name);
      activity.renew();
      if (!share_.entries.find(path) && workspace_.target().path + path != workspace_.target().state)
        pack(names, path);
    });
    const std::lock_guard lock{mutex_};
    unknown_ += names;
  }

  Job& job_;
  const Share& share_;
  const Workspace& workspace_;
  Holdings holdings_;
  std::mutex mutex_;
  std::string unknown_;
};

}  // namespace

bool verify(Job& job, const Options& options, Tally& tally) {
  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  const Catalog catalog = make_catalog(job, options, dataset, workspace.target());
  tally.files = catalog.files;
  tally.bytes = tally.moved_bytes = catalog.bytes;

  job.enter_phase("verify");
  Verifier verifier{job, catalog.share, workspace};
  job.step([&] {
    workspace.open_read_only();
    verifier.hash_source(options, dataset, tally.volume);
  });
  verifier.compare();
  verifier.find_extras();

  Comm& world = job.cluster().world;
  verifier.extras.combine(world);
  verifier.differences.combine(world);
  if (verifier.extras.count() > 0) job.inform(verifier.extras.lines("datastage: "));
  if (verifier.differences.count() > 0 && world.rank() == 0) {
    say(fmt::format("{}\ndatastage: {} entries differ from the source; stage again with -f to replace them",
                    verifier.differences.lines("datastage: "), verifier.differences.count()));
  }
  return verifier.differences.count() == 0;
}

}  // namespace datastage
