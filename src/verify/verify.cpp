#include "datastage/verify/verify.hpp"

#include <fmt/core.h>

#include <array>

#include "datastage/stage/local_copy.hpp"
#include "datastage/sys/bits.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// How many findings are named. With -v it is as many as rank 0 can safely gather.
std::size_t findings_shown(const Options& options, const Cluster& cluster) {
  return options.verbose ? 4'000'000 / cluster.world.size() : 200;
}

std::string_view kind_name(Kind kind) {
  constexpr std::array names{"file", "directory", "link", "special file"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string describe(const Entry& entry, const EntryMatch& copy) {
  switch (copy.mismatch) {
    case Mismatch::none: break;
    case Mismatch::missing: return "is missing";
    case Mismatch::kind:
      return fmt::format("is a {}, not a {}", kind_name(copy.found.kind), kind_name(entry.kind));
    case Mismatch::link_text:
      return fmt::format("points to {}, not {}", quote(copy.link_text), quote(entry.detail()));
    case Mismatch::size: return fmt::format("has {} bytes, not {}", copy.found.size, entry.size);
    case Mismatch::hard_link: return "is no longer a hard link";
    case Mismatch::mtime: return "differs in mtime";
    case Mismatch::mode: return fmt::format("has mode {:04o}, not {:04o}", copy.found.mode, entry.mode);
  }
  return {};
}

class Verifier {
 public:
  Verifier(Job& job, const Share& share, const Workspace& workspace, std::size_t shown)
      : differences{shown},
        extras{shown},
        job_{job},
        share_{share},
        workspace_{workspace},
        holdings_{share} {}

  /// Hashes this node's part of the lane's share at the source, as staging would read it.
  void hash_source(const Options& options, const Dataset& dataset, Volume& volume) {
    const std::uint64_t thread_bytes =
        std::min(options.read_bytes, options.memory_bytes / job_.thread_count() / 2);
    const Sizing sizing = size_buffers(most_pool_bytes, thread_bytes, job_.cluster().lane->size());
    std::vector<Span> mine;
    Planner planner{share_, {}, sizing};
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
    job_.step([&] { for_each(share_.entries.owned(), &Verifier::check_entry); });
    holdings_.reconcile(*cluster.crew);
    const std::vector<Standing> before = holdings_.standings;
    job_.step([&] { for_each(share_.spans.size(), &Verifier::check_span); });
    holdings_.reconcile(*cluster.crew);
    for (std::uint32_t index = 0; index < share_.entries.owned(); ++index) {
      if (holdings_.standings[index] != before[index]) {
        note(differences, share_.entries[index].path(), "differs in content");
      }
    }
  }

  /// Collective over the world. Each lane lists its directories, and asks all lanes about the names.
  void find_extras() {
    job_.step([&] { for_each(share_.entries.owned(), &Verifier::list_directory); });
    const std::vector<std::string> asked = job_.cluster().crew->all_gather(unknown_);
    const std::vector<std::string_view> paths = unpack_texts(asked);
    Bits known;
    for (const std::string_view path : paths) known.push_back(share_.entries.find(path).has_value());
    job_.cluster().crew->reduce(known.words(), Reduce::bit_or);
    for (std::size_t at = 0; at < paths.size() && job_.cluster().leads(); ++at) {
      if (!known[at]) note(extras, paths[at], "is extra");
    }
  }

  Problems differences;
  Problems extras;

 private:
  void for_each(std::size_t count, void (Verifier::*work)(std::uint32_t, TreeCursor&)) {
    for_each_published(job_.threads(), workspace_, count, std::bind_front(work, this));
  }

  void note(Problems& problems, std::string_view path, std::string_view what) {
    problems.add(fmt::format("{}: {} {}", escaped(job_.cluster().hosts[job_.cluster().node]),
                             quote(workspace_.target().shown_path(path)), what));
  }

  void check_entry(std::uint32_t index, TreeCursor& published) {
    const Entry& entry = share_.entries[index];
    const Target& target = workspace_.target();
    const EntryActivity activity{"stat", target, entry.path()};
    std::string finding;
    try {
      const EntryMatch copy = compare_entry(share_.entries, index, published);
      // The root may be a scratch directory whose mode is not the user's to set.
      if (copy.mismatch == Mismatch::mode && entry.path().empty() && below(target.path, target.state)) return;
      finding = describe(entry, copy);
      if (finding.empty() && entry.sparse && !holes_are_zero(entry, published)) {
        finding = "differs in content";
      }
    } catch (const Error& error) {
      finding = fmt::format("is unreadable: {}", error.what());
    }
    if (finding.empty()) return;
    note(differences, entry.path(), finding);
    holdings_.distrust(index);
  }

  void check_span(std::uint32_t at, TreeCursor& published) {
    const Span& span = share_.spans[at];
    if (!is_published(holdings_.standings[span.entry])) return;
    const EntryActivity activity{"read", workspace_.target(), share_.entries[span.entry].path()};
    bool same = true;
    try {
      hash_copy(published, share_, span, [&](std::uint64_t index, Digest digest) {
        job_.threads().check_cancelled();
        same &= digest == holdings_.digests[index];
      });
    } catch (const Error& error) {
      note(differences, share_.entries[span.entry].path(), fmt::format("is unreadable: {}", error.what()));
    }
    if (!same) holdings_.distrust(span.entry);
  }

  void list_directory(std::uint32_t index, TreeCursor& published) {
    const Entry& entry = share_.entries[index];
    if (entry.kind != Kind::directory) return;
    const Target& target = workspace_.target();
    const std::string shown = target.shown_path(entry.path());
    Activity activity{"list", shown};
    if (published.status(entry.path()).value_or(Status{}).kind != Kind::directory) return;
    std::string names;
    try {
      published.open(entry.path(), O_PATH).list([&](std::string_view name) {
        const std::string path = joined(entry.path(), name);
        activity.renew();
        if (!share_.entries.find(path) && target.path + path != target.state) pack(names, path);
      });
    } catch (const Error& error) {
      note(differences, entry.path(), fmt::format("is unreadable: {}", error.what()));
    }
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

/// Collective over the world. Returns whether every copy is right.
bool report_findings(Job& job, Verifier& verifier) {
  const Cluster& cluster = job.cluster();
  Bits hosts_with_differences;
  for (int node = 0; node < cluster.nodes(); ++node) {
    hosts_with_differences.push_back(node == cluster.node && verifier.differences.count() > 0);
  }
  verifier.extras.combine(cluster.world);
  verifier.differences.combine(cluster.world);
  if (verifier.extras.count() > 0) job.inform(verifier.extras.lines("datastage: "));
  if (verifier.differences.count() == 0) return true;

  cluster.world.reduce(hosts_with_differences.words(), Reduce::bit_or);
  if (cluster.world.rank() != 0) return false;
  std::vector<std::string> hosts;
  for (int node = 0; node < cluster.nodes(); ++node) {
    if (hosts_with_differences[node]) hosts.push_back(cluster.hosts[node]);
  }
  say(fmt::format(
      "{}\ndatastage: differences from the source: {}, on {}; stage again, with -f where content differs",
      verifier.differences.lines("datastage: "), verifier.differences.count(), format_hosts(hosts)));
  return false;
}

}  // namespace

bool verify(Job& job, const Options& options, Tally& tally) {
  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  const Catalog catalog = make_catalog(job, options, dataset, workspace.target());
  tally.files = catalog.files;
  tally.bytes = tally.moved_bytes = catalog.bytes;

  job.enter_phase("verify");
  job.set_subject(workspace.target().shown);
  Verifier verifier{job, catalog.share, workspace, findings_shown(options, job.cluster())};
  job.step([&] {
    workspace.open_read_only();
    verifier.hash_source(options, dataset, tally.volume);
  });
  verifier.compare();
  verifier.find_extras();

  return report_findings(job, verifier);
}

}  // namespace datastage
