#include "datastage/stage/leftovers.hpp"

#include <fmt/core.h>

#include <array>

namespace datastage {
namespace {

std::string_view why_absent(const Leftover& leftover) {
  if (leftover.absence == Absence::dealt_away) return "which --split gives to another node";
  return leftover.absence == Absence::dropped ? "which the source has dropped"
                                              : "which this run does not stage";
}

}  // namespace

void Leftovers::add_candidate(const Row& row, std::string_view path, bool is_dealt_away) {
  leftovers_.push_back({row, std::string{path}, {}, is_dealt_away ? Absence::dealt_away : Absence::left_out});
}

void Leftovers::check_candidates() {
  std::ranges::stable_sort(leftovers_, {}, &Leftover::path);
  const auto check = [&](std::uint32_t index, TreeCursor& published) {
    Leftover& leftover = leftovers_[index];
    const bool holds_the_operands = leftover.path.empty() && workload_.dataset.operands.size() > 1;
    leftover.is_gone = holds_the_operands || !leftover.check(published);
  };
  store_.for_each(leftovers_.size(), check);
  std::erase_if(leftovers_, std::mem_fn(&Leftover::is_gone));
  const auto same_path = [](const Leftover& left, const Leftover& right) { return left.path == right.path; };
  leftovers_.erase(std::unique(leftovers_.begin(), leftovers_.end(), same_path), leftovers_.end());
}

void Leftovers::decide(FileCount still_staged) {
  const Cluster& cluster = job_.cluster();
  if (removal_ == Removal::all && workload_.catalog.files == 0) {
    job_.refuse(
        {Exit::source, fmt::format("{} has no files, so --delete would empty the copy; is it mounted?",
                                   quote(workload_.dataset.operands.front().typed))});
  }
  any_in_job_ = cluster.world.any(!leftovers_.empty() || !obstacles_.of_this_lane().empty());
  if (!any_in_job_) return;

  obstacles_.account_for(leftovers_);
  find_absences(job_, workload_, removal_, leftovers_);
  FileCount tree = still_staged;
  FileCount doomed_by_rule;
  for (Leftover& leftover : leftovers_) {
    leftover.fate =
        leftover.is_overwritten ? Fate::remove : fate_of(leftover.absence, removal_, job_.launched_nodes());
    if (leftover.row.kind != Kind::file) continue;
    tree.add(leftover.row.size);
    const bool is_lost = leftover.is_to_be_removed() && leftover.absence != Absence::dealt_away;
    if (removal_ == Removal::by_rule && is_lost) doomed_by_rule.add(leftover.row.size);
  }
  Comm& node_comm = *cluster.node_comm;
  node_comm.add_up({&tree.files, &tree.bytes, &doomed_by_rule.files, &doomed_by_rule.bytes});

  // Of a node's lanes that refuse, the first gives the reason.
  const std::optional<Error> refusal = find_refusal(tree, doomed_by_rule);
  const std::uint64_t first = node_comm.reduced(refusal ? node_comm.rank() : node_comm.size(), Reduce::min);
  job_.step([&] {
    if (refusal && std::cmp_equal(first, node_comm.rank())) throw Error{*refusal};
  });
}

std::optional<Error> Leftovers::find_refusal(FileCount tree, FileCount doomed) const {
  for (const Leftover& leftover : leftovers_) {
    if (leftover.fate == Fate::refuse) {
      return Error{Exit::usage,
                   fmt::format("{} holds the copy of another source, with entries that this one "
                               "lacks, such as {}; add --delete to replace it, or --keep to merge",
                               store_.shown(""), store_.shown(leftover.path))};
    }
    if (leftover.fate == Fate::keep && leftover.is_in_the_way) {
      return Error{Exit::usage,
                   fmt::format("cannot overwrite a directory with a non-directory: it holds {} from "
                               "an earlier run; add --delete to remove that",
                               store_.shown(leftover.path))};
    }
  }
  if (!is_most_of(tree, doomed)) return std::nullopt;
  return Error{
      Exit::source,
      fmt::format("the source has lost most of what {} holds: {} of {} files, and {} of {}; if it is "
                  "mounted and that is meant, add --delete to remove them, or --keep",
                  store_.shown(""), doomed.files, tree.files, format_size(doomed.bytes),
                  format_size(tree.bytes))};
}

Room Leftovers::removable_early() const {
  Room room;
  if (removal_ != Removal::all) return room;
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
    job_.step([&] { store_.for_each(leftovers_.size(), visit_doomed); });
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
    return fmt::format("removed {}, {}", store_.shown(leftover.path), why_absent(leftover));
  });
  if (!lines.empty() && job_.cluster().world.rank() == 0) say(lines);
  std::erase_if(leftovers_, std::mem_fn(&Leftover::is_gone));
}

// A directory must be empty first, and what it holds is spread over all lanes. So they go level by level.
void Leftovers::remove_directories(bool on_this_node) {
  std::map<std::uint64_t, std::vector<std::string_view>> by_depth;  // The root has depth 1.
  for (const Leftover& leftover : leftovers_) {
    if (on_this_node && leftover.is_to_be_removed() && leftover.row.kind == Kind::directory) {
      by_depth[1 + std::ranges::count(leftover.path, '/')].push_back(leftover.path);
    }
  }
  const auto own_deepest = [&] { return by_depth.empty() ? 0 : by_depth.rbegin()->first; };
  while (const std::uint64_t depth = job_.cluster().world.reduced(own_deepest(), Reduce::max)) {
    const std::vector<std::string_view>& paths = by_depth[depth];
    const auto remove_if_empty = [&](std::uint32_t index, TreeCursor& published) {
      const bool is_directory = published.status(paths[index]).value_or(Status{}).kind == Kind::directory;
      if (is_directory) remove_entry(published.at(paths[index]), Kind::directory);
    };
    job_.step([&] { store_.for_each(paths.size(), remove_if_empty); });
    by_depth.erase(depth);
  }
}

// Directories are left out: whether one goes depends on what stays in it.
void Leftovers::name_doomed() const {
  const std::string lines = lines_about([&](const Leftover& leftover) {
    if (!leftover.is_to_be_removed() || leftover.row.kind == Kind::directory) return std::string{};
    return fmt::format("would remove {}, {}", store_.shown(leftover.path), why_absent(leftover));
  });
  if (!lines.empty()) job_.inform(lines);
}

void Leftovers::name_kept() const {
  const std::string lines = lines_about([&](const Leftover& leftover) {
    if (leftover.fate != Fate::keep || leftover.absence == Absence::left_out ||
        leftover.row.kind == Kind::directory) {
      return std::string{};
    }
    return fmt::format("kept {} from an earlier run; --delete removes it", store_.shown(leftover.path));
  });
  if (!lines.empty()) job_.inform(lines);
}

std::string Leftovers::lines_about(const std::function<std::string(const Leftover&)>& line_for) const {
  if (!any_in_job_) return {};
  Problems lines;
  for (const Leftover& leftover : leftovers_) {
    if (std::string line = line_for(leftover); !line.empty()) lines.add(std::move(line));
  }
  lines.combine_first_node(job_.cluster());
  return lines.count() > 0 ? lines.lines("datastage: ") : "";
}

}  // namespace datastage
