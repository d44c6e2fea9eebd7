#include "datastage/verify/verify.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "datastage/engine/extras.hpp"
#include "datastage/engine/striped_files.hpp"
#include "datastage/relocate/relocation.hpp"
#include "datastage/sink/compare_copy.hpp"
#include "datastage/sink/history.hpp"
#include "datastage/sys/bits.hpp"
#include "datastage/verify/source_digests.hpp"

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

std::string describe(const Entry& entry, const Rewrite* rewrite, const EntryMatch& copy) {
  switch (copy.mismatch) {
    case Mismatch::none: break;
    case Mismatch::missing: return "is missing";
    case Mismatch::kind:
      return fmt::format("is a {}, not a {}", kind_name(copy.found.kind), kind_name(entry.kind));
    case Mismatch::link_text:
      return fmt::format("points to {}, not {}", quote(copy.link_text), quote(text_of_copy(entry, rewrite)));
    case Mismatch::size:
      return fmt::format("has {} bytes, not {}", copy.found.size, size_of_copy(entry, rewrite));
    case Mismatch::hard_link: return "is no longer a hard link";
    case Mismatch::mtime: return "differs in mtime";
    case Mismatch::mode: return fmt::format("has mode {:04o}, not {:04o}", copy.found.mode, entry.mode);
  }
  return {};
}

class Verifier {
 public:
  Verifier(Job& job, const Options& options, const LocalCopy& copy)
      : differences{findings_shown(options, job.cluster())},
        extras{findings_shown(options, job.cluster())},
        job_{job},
        options_{options},
        copy_{copy},
        looks_right_(copy.entries().size()),
        has_wrong_content_(copy.entries().size()) {}

  /// Collective over the world. Learns from the records what --relocate has changed.
  void find_rewrites(const Dataset& dataset) {
    const Cluster& cluster = job_.cluster();
    job_.step([&] {
      if (!cluster.has_lane() || copy_.workspace().target().is_original) return;
      const History history(copy_.workspace(), dataset.operands, cluster.lane.index(), cluster.lanes,
                            History::Partial::of_earlier_run);
      rewrites_ = history.find_rewrites(copy_.entries(), copy_.workspace().published());
    });
  }

  /// Collective over the world. `source_digests` is by block.
  void compare(const std::vector<Digest>& source_digests) {
    Comm& node_comm = *job_.cluster().node_comm;
    job_.step([&] { copy_.for_each_owned(std::bind_front(&Verifier::check_entry, this)); });
    merge_flags_of_striped_files(node_comm, copy_.share(), looks_right_);
    job_.step([&] {
      copy_.for_each_extent(std::bind_front(&Verifier::check_extent, this, std::cref(source_digests)));
    });
    merge_flags_of_striped_files(node_comm, copy_.share(), has_wrong_content_);
    for (std::uint32_t index = 0; index < copy_.entries().owned(); ++index) {
      const bool is_wrong = has_wrong_content_[copy_.entries().first_name(index)] != 0;
      if (is_wrong && looks_right_[index] != 0) note_difference(index, "differs in content");
    }
  }

  /// Collective over the world. Checks that the recorded edits are those that relocating calls for. That can
  /// only be worked out on a node whose copy is right in all else.
  void compare_edits(const Dataset& dataset) {
    const bool is_intact = !job_.cluster().node_comm->any(differences.count() > 0);
    const auto open = [&](std::uint32_t index, TreeCursor& published) {
      return Original{published.open(copy_.entries()[index].path(), O_RDONLY), rewrites_.find(index)};
    };
    const Relocation relocation = find_relocation(job_, dataset, copy_, is_intact ? open : OpenOriginal{});
    for (std::uint32_t index = 0; is_intact && index < copy_.entries().owned(); ++index) {
      if (!copy_.share().is_wanted(index)) continue;
      if (!relocation.is_done(copy_.entries().first_name(index), allowed_rewrite(index)))
        note(differences, copy_.entries()[index].path(), "is not relocated to where it lies");
    }
  }

  /// Collective over the world.
  void find_extras() {
    const auto note_extra = [&](std::string_view path) {
      if (job_.cluster().is_leader()) note(extras, path, "is extra");
    };
    for_each_extra(job_, copy_, note_extra, std::bind_front(&Verifier::note_unreadable, this));
  }

  Problems differences;
  Problems extras;

 private:
  void note(Problems& problems, std::string_view path, std::string_view what) {
    problems.add(fmt::format("{}: {} {}", escaped(job_.cluster().host()), copy_.shown(path), what));
  }

  /// Without --relocate, the copy is to be exact.
  [[nodiscard]] const Rewrite* allowed_rewrite(std::uint32_t index) const {
    return options_.relocate ? rewrites_.find(copy_.entries().first_name(index)) : nullptr;
  }

  void note_difference(std::uint32_t index, std::string_view what) {
    const bool is_explained = rewrites_.find(copy_.entries().first_name(index)) != allowed_rewrite(index);
    note(differences, copy_.entries()[index].path(),
         is_explained ? "is relocated; verify it with --relocate" : what);
  }

  void note_unreadable(std::string_view path, const Error& error) {
    note(differences, path, fmt::format("is unreadable: {}", error.what()));
  }

  /// Staging never opens a directory that it did not make, and cannot change a root that is not the user's.
  [[nodiscard]] bool may_keep_its_mode(const Entry& entry, const Status& found) const {
    if (entry.kind != Kind::directory) return false;
    if (entry.path().empty() && found.owner != geteuid()) return true;
    const std::uint16_t mode = mode_without_widening(found, entry.permissions(), entry.path().empty());
    return found.mode == (options_.mode ? options_.mode->apply(mode, Kind::directory) : mode);
  }

  void check_entry(std::uint32_t index, TreeCursor& published) {
    if (!copy_.share().is_wanted(index)) return;
    const Entry& entry = copy_.entries()[index];
    try {
      const EntryMatch match = compare_entry(copy_.entries(), index, published, allowed_rewrite(index));
      const bool is_excused = match.mismatch == Mismatch::mode && may_keep_its_mode(entry, match.found);
      if (match.mismatch == Mismatch::none || is_excused) {
        looks_right_[index] = 1;
        // Only the members of archives have holes here, which no block covers.
        if (entry.sparse && !holes_are_zero(entry, published)) has_wrong_content_[index] = 1;
      } else {
        note_difference(index, describe(entry, allowed_rewrite(index), match));
      }
    } catch (const Error& error) {
      note_unreadable(entry.path(), error);
    }
  }

  void check_extent(const std::vector<Digest>& source_digests, const Extent& extent, TreeCursor& published) {
    if (looks_right_[extent.entry] == 0) return;
    const auto compare_block = [&](std::uint64_t block, Digest digest) {
      job_.threads().check_cancelled();
      if (digest != source_digests[block]) has_wrong_content_[extent.entry] = 1;
    };
    try {
      hash_copy(published, copy_.share(), extent, compare_block, allowed_rewrite(extent.entry));
    } catch (const Error& error) {
      note_unreadable(copy_.entries()[extent.entry].path(), error);
    }
  }

  Job& job_;
  const Options& options_;
  const LocalCopy& copy_;
  Rewrites rewrites_;
  // By entry:
  std::vector<std::atomic<std::uint8_t>> looks_right_;  ///< In all but its content.
  std::vector<std::atomic<std::uint8_t>> has_wrong_content_;
};

/// Collective over the world. Returns whether every copy is right.
bool report_findings(Job& job, Verifier& verifier) {
  const Cluster& cluster = job.cluster();
  Bits hosts_with_differences;
  for (int node = 0; node < cluster.nodes(); ++node) {
    hosts_with_differences.push_back(NodeId{node} == cluster.node && verifier.differences.count() > 0);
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

bool verify(Engine& engine) {
  Job& job = engine.job();
  bool is_right = false;
  engine.with_workload(Engine::Access::read_only, [&](Workload& workload) {
    engine.stats().moved_bytes = workload.catalog.bytes;
    job.clock().enter(PhaseId::verify);
    const LocalCopy copy{job.threads(), workload.workspace, workload.catalog.share};
    Verifier verifier{job, engine.options(), copy};
    verifier.find_rewrites(workload.dataset);
    verifier.compare(hash_source(engine, workload));
    if (engine.options().relocate) verifier.compare_edits(workload.dataset);
    verifier.find_extras();
    if (verifier.differences.count() > 0) engine.note_bad_copy();
    is_right = report_findings(job, verifier);
  });
  return is_right;
}

}  // namespace datastage
