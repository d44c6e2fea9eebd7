#include "datastage/verify/verify.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "datastage/engine/extras.hpp"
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
  Verifier(Job& job, const Options& options, const Share& share, const Workspace& workspace,
           std::size_t shown)
      : differences{shown},
        extras{shown},
        job_{job},
        options_{options},
        share_{share},
        workspace_{workspace},
        holdings_{share} {}

  /// Hashes this node's part of the lane's share at the source, as staging would read it.
  void hash_source(const Dataset& dataset, Clock::time_point walk_end, Volume& volume) {
    const std::uint64_t thread_bytes =
        std::min(options_.read_bytes, options_.memory_bytes / job_.thread_count() / 2);
    const Sizing sizing = size_buffers(most_pool_bytes, thread_bytes, job_.cluster().lane_comm->size());
    std::vector<Extent> mine;
    Schedule schedule{share_, {}, sizing};
    for (Round round; !(round = schedule.next()).empty();) {
      const auto chunk = std::ranges::find(round, job_.cluster().lane_comm->rank(), &Chunk::reader);
      if (chunk != round.end())
        std::ranges::transform(chunk->pieces, std::back_inserter(mine), &PlacedExtent::extent);
    }

    SourceReader reader{dataset, options_.read_bytes, job_.timeout(), walk_end};
    job_.threads().for_each(mine.size(), [&](std::size_t at) {
      const Range bytes = share_.bytes_of(mine[at]);
      const auto buffer = thread_scratch(round_up(bytes.size(), page_bytes));
      for_each_block(reader.read(share_.entries[mine[at].entry], bytes, buffer),
                     [&](std::size_t block, auto content) {
                       holdings_.digests[mine[at].index + block] = digest_of(content);
                     });
      volume.from_source += bytes.size();
    });
    reader.check_lagging_times(job_.threads());
  }

  /// Collective over the world.
  void compare() {
    const Cluster& cluster = job_.cluster();
    cluster.lane_comm->reduce(holdings_.digests, Reduce::bit_or);
    job_.step([&] { for_each(share_.entries.owned(), &Verifier::check_entry); });
    holdings_.reconcile(*cluster.node_comm);
    job_.step([&] { for_each(share_.extents.size(), &Verifier::check_extent); });
    holdings_.reconcile(*cluster.node_comm);
    for (std::uint32_t index = 0; index < share_.entries.owned(); ++index) {
      const bool is_reported = !holdings_.is(index, Fact::comparable);
      if (holdings_.is(index, Fact::rebuilt) && !is_reported) {
        note(differences, share_.entries[index].path(), "differs in content");
      }
    }
  }

  /// Collective over the world.
  void find_extras() {
    const auto note_extra = [&](std::string_view path) {
      if (job_.cluster().is_leader()) note(extras, path, "is extra");
    };
    for_each_extra(job_, share_.entries, workspace_, note_extra,
                   [&](std::string_view path, const Error& error) {
                     note(differences, path, fmt::format("is unreadable: {}", error.what()));
                   });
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

  /// Staging never opens a directory that it did not make, and cannot change a root that is not the user's.
  [[nodiscard]] bool may_keep_its_mode(const Entry& entry, const Status& found) const {
    if (entry.kind != Kind::directory) return false;
    if (entry.path().empty() && found.owner != geteuid()) return true;
    const std::uint16_t mode = mode_without_widening(found, entry.permissions(), entry.path().empty());
    return found.mode == (options_.mode ? options_.mode->apply(mode, Kind::directory) : mode);
  }

  /// Marks the entries whose content is still to be compared.
  void check_entry(std::uint32_t index, TreeCursor& published) {
    const Entry& entry = share_.entries[index];
    std::string finding;
    try {
      const EntryMatch copy = compare_entry(share_.entries, index, published);
      if (copy.mismatch != Mismatch::mode || !may_keep_its_mode(entry, copy.found)) {
        finding = describe(entry, copy);
      }
    } catch (const Error& error) {
      finding = fmt::format("is unreadable: {}", error.what());
    }
    if (finding.empty()) return holdings_.mark(index, Fact::comparable);
    note(differences, entry.path(), finding);
  }

  void check_extent(std::uint32_t at, TreeCursor& published) {
    const Extent& extent = share_.extents[at];
    if (!holdings_.is(extent.entry, Fact::comparable)) return;
    bool same = true;
    try {
      hash_copy(published, share_, extent, [&](std::uint64_t index, Digest digest) {
        job_.threads().check_cancelled();
        same &= digest == holdings_.digests[index];
      });
    } catch (const Error& error) {
      note(differences, share_.entries[extent.entry].path(), fmt::format("is unreadable: {}", error.what()));
    }
    if (!same) holdings_.mark(extent.entry, Fact::rebuilt);
  }

  Job& job_;
  const Options& options_;
  const Share& share_;
  const Workspace& workspace_;
  Holdings holdings_;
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

bool verify(Job& job, const Options& options, RunStats& stats) {
  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  const Catalog catalog = make_catalog(job, options, dataset, workspace.target());
  stats.files = catalog.files;
  stats.bytes = stats.moved_bytes = catalog.bytes;

  job.enter_phase("verify");
  job.set_subject(workspace.target().shown);
  Verifier verifier{job, options, catalog.share, workspace, findings_shown(options, job.cluster())};
  job.step([&] {
    workspace.open_read_only();
    verifier.hash_source(dataset, catalog.walk_end, stats.volume);
  });
  verifier.compare();
  verifier.find_extras();

  return report_findings(job, verifier);
}

}  // namespace datastage
