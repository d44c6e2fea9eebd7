#include "datastage/stage/leftovers.hpp"

#include <fmt/core.h>

#include <array>

namespace datastage {
namespace {

std::string_view why_absent(const Leftover& leftover) {
  return leftover.absence == Absence::dropped ? "which the source has dropped"
                                              : "which this run does not stage";
}

/// Collective over `node_comm`.
FileCount sum_over(Comm& node_comm, FileCount own) {
  std::array sums{own.files, own.bytes};
  node_comm.reduce(sums, Reduce::sum);
  return {.files = sums.front(), .bytes = sums.back()};
}

}  // namespace

void Leftovers::add_candidate(const Row& row, std::string_view path) {
  leftovers_.push_back({row, std::string{path}});
}

void Leftovers::check_candidates() {
  // A source may lie inside its copy, and is then the user's, whoever wrote it.
  const Target& target = staging_.workspace.target();
  std::vector<std::string_view> sources;
  for (const Operand& operand : staging_.dataset.operands) {
    const auto inside = below(target.path, operand.real);
    if (inside && staging_.dataset.source->prefix().empty()) sources.push_back(*inside);
  }

  std::ranges::stable_sort(leftovers_, {}, &Leftover::path);
  const auto check = [&](std::uint32_t index, TreeCursor& published) {
    Leftover& leftover = leftovers_[index];
    const auto holds_it = [&](std::string_view source) { return below(source, leftover.path).has_value(); };
    const bool holds_the_operands = leftover.path.empty() && staging_.dataset.operands.size() > 1;
    leftover.is_gone =
        holds_the_operands || std::ranges::any_of(sources, holds_it) || !leftover.check(published);
  };
  for_each_published(staging_.job.threads(), staging_.workspace, leftovers_.size(), check);
  std::erase_if(leftovers_, std::mem_fn(&Leftover::is_gone));
  const auto same_path = [](const Leftover& left, const Leftover& right) { return left.path == right.path; };
  leftovers_.erase(std::unique(leftovers_.begin(), leftovers_.end(), same_path), leftovers_.end());
}

void Leftovers::decide(FileCount still_staged) {
  Job& job = staging_.job;
  const Cluster& cluster = job.cluster();
  if (staging_.options.removal == Removal::all && staging_.catalog.files == 0) {
    job.refuse({Exit::source, fmt::format("{} has no files, so --delete would empty the copy; is it mounted?",
                                          quote(staging_.dataset.operands.front().typed))});
  }
  any_in_job_ = cluster.world.reduced(leftovers_.size() + obstacles_.of_this_lane().size(), Reduce::sum) > 0;
  if (!any_in_job_) return;

  obstacles_.account_for(leftovers_);
  find_absences(staging_, leftovers_);
  const Removal removal = staging_.options.removal;
  FileCount tree = still_staged;
  FileCount doomed_by_rule;
  for (Leftover& leftover : leftovers_) {
    leftover.fate =
        leftover.is_overwritten ? Fate::remove : fate_of(leftover.absence, removal, cluster.nodes());
    if (leftover.row.kind != Kind::file) continue;
    tree.add(leftover.row.size);
    if (removal == Removal::by_rule && leftover.is_to_be_removed()) doomed_by_rule.add(leftover.row.size);
  }
  tree = sum_over(*cluster.node_comm, tree);
  doomed_by_rule = sum_over(*cluster.node_comm, doomed_by_rule);

  // One lane speaks for the node.
  const std::optional<Error> refusal = find_refusal(tree, doomed_by_rule);
  const std::uint64_t speaker =
      cluster.node_comm->reduced(refusal ? cluster.local_rank : cluster.lanes, Reduce::min);
  job.step([&] {
    if (refusal && std::cmp_equal(speaker, cluster.local_rank)) throw Error{*refusal};
  });
}

std::optional<Error> Leftovers::find_refusal(FileCount tree, FileCount doomed) const {
  for (const Leftover& leftover : leftovers_) {
    if (leftover.fate == Fate::refuse) {
      return Error{Exit::usage,
                   fmt::format("{} holds the copy of another source, with entries that this one "
                               "lacks, such as {}; add --delete to replace it, or --keep to merge",
                               staging_.shown(""), staging_.shown(leftover.path))};
    }
    if (leftover.fate == Fate::keep && leftover.is_in_the_way) {
      return Error{Exit::usage,
                   fmt::format("cannot overwrite a directory with a non-directory: it holds {} from "
                               "an earlier run; add --delete to remove that",
                               staging_.shown(leftover.path))};
    }
  }
  if (!is_most_of(tree, doomed)) return std::nullopt;
  return Error{
      Exit::source,
      fmt::format("the source has lost most of what {} holds: {} of {} files, and {} of {}; if it is "
                  "mounted and that is meant, add --delete to remove them, or --keep",
                  staging_.shown(""), doomed.files, tree.files, format_size(doomed.bytes),
                  format_size(tree.bytes))};
}

Room Leftovers::room_to_be_freed() const {
  Room room;
  for (const Leftover& leftover : leftovers_) {
    if (leftover.fate != Fate::remove || leftover.found.kind != Kind::file || leftover.found.names > 1) {
      continue;
    }
    room.bytes += leftover.found.allocated_bytes;
    ++room.inodes;
  }
  return room;
}

void Leftovers::remove(bool on_this_node) {
  if (!any_in_job_) return;
  const auto for_each_doomed = [&](const std::function<void(Leftover&, TreeCursor&)>& visit) {
    const auto visit_doomed = [&](std::uint32_t index, TreeCursor& published) {
      if (on_this_node && leftovers_[index].fate == Fate::remove) visit(leftovers_[index], published);
    };
    staging_.job.step([&] {
      for_each_published(staging_.job.threads(), staging_.workspace, leftovers_.size(), visit_doomed);
    });
  };
  for_each_doomed([](const Leftover& leftover, TreeCursor& published) {
    const auto status = published.status(leftover.path);
    if (!status || status->kind == Kind::directory || !is_as_before(*status, leftover.found)) return;
    remove_entry(published.at(leftover.path), status->kind);
  });
  remove_directories(on_this_node);
  for_each_doomed([](Leftover& leftover, TreeCursor& published) {
    leftover.is_gone = leftover.is_overwritten || !published.status(leftover.path);
  });

  const std::string lines = lines_about([&](const Leftover& leftover) {
    if (!leftover.is_gone || leftover.is_overwritten) return std::string{};
    return fmt::format("removed {}, {}", staging_.shown(leftover.path), why_absent(leftover));
  });
  if (!lines.empty() && staging_.job.cluster().world.rank() == 0) say(lines);
  std::erase_if(leftovers_, std::mem_fn(&Leftover::is_gone));
}

// A directory must be empty first, and what it holds is spread over all lanes. So one rank removes them.
void Leftovers::remove_directories(bool on_this_node) {
  std::string mine;
  for (const Leftover& leftover : leftovers_) {
    if (on_this_node && leftover.is_to_be_removed() && leftover.row.kind == Kind::directory) {
      pack(mine, leftover.path);
    }
  }
  const std::vector<std::string> parts = staging_.job.cluster().node_comm->gather(mine);
  staging_.job.step([&] {
    if (!staging_.job.cluster().is_leader()) return;
    std::vector<std::string_view> paths = unpack_texts(parts);
    std::ranges::sort(paths, std::greater{});
    TreeCursor published = staging_.workspace.published();
    for (const std::string_view path : paths) {
      if (published.status(path).value_or(Status{}).kind == Kind::directory) {
        remove_entry(published.at(path), Kind::directory);
      }
    }
  });
}

// Directories are left out: whether one goes depends on what stays in it.
void Leftovers::foretell() const {
  const std::string lines = lines_about([&](const Leftover& leftover) {
    if (!leftover.is_to_be_removed() || leftover.row.kind == Kind::directory) return std::string{};
    return fmt::format("would remove {}, {}", staging_.shown(leftover.path), why_absent(leftover));
  });
  if (!lines.empty()) staging_.job.inform(lines);
}

void Leftovers::name_kept() const {
  const std::string lines = lines_about([&](const Leftover& leftover) {
    if (leftover.fate != Fate::keep || leftover.absence == Absence::left_out ||
        leftover.row.kind == Kind::directory) {
      return std::string{};
    }
    return fmt::format("kept {} from an earlier run; --delete removes it", staging_.shown(leftover.path));
  });
  if (!lines.empty()) staging_.job.inform(lines);
}

std::string Leftovers::lines_about(const std::function<std::string(const Leftover&)>& line_for) const {
  if (!any_in_job_) return {};
  const Cluster& cluster = staging_.job.cluster();
  Problems lines;
  for (const Leftover& leftover : leftovers_) {
    if (std::string line = line_for(leftover); !line.empty()) lines.add(std::move(line));
  }
  const std::uint64_t speaker =
      cluster.world.reduced(lines.count() > 0 ? cluster.node : cluster.nodes(), Reduce::min);
  if (std::cmp_not_equal(speaker, cluster.node)) lines.clear();
  lines.combine(cluster.world);
  return lines.count() > 0 ? lines.lines("datastage: ") : "";
}

}  // namespace datastage
