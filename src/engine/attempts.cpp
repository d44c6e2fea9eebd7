#include <fmt/core.h>

#include "datastage/catalog/origin.hpp"
#include "datastage/engine/engine.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {

// How the Engine goes from one attempt to the next.

void Engine::start_job() {
  const bool is_all_idle = std::ranges::all_of(jobs_, [](Job& job) { return job.is_at_rest(); });
  if (is_all_idle) exchanges_.clear();
  if (!jobs_.empty()) Activity::dispense_with_calls_under_way();
  job_ = &jobs_.emplace_back(everyone_, options_.job, supervisor_);
}

void Engine::confine_job() {
  const std::vector<NodeId> active = roster_.active_nodes();
  const int with_source = roster_.count_with_source();
  if (with_source == everyone_.nodes()) return;
  job().confine_to(
      clusters_.emplace_back(everyone_.world.network(), everyone_.layout_of(active, with_source)));
}

void Engine::run(const std::function<Exit()>& action, const std::function<void(const Outcome&)>& conclude) {
  const auto go_on = [&](const Outcome& outcome) {
    if (has_concluded_) return;
    if (is_recovering_) {
      is_recovering_ = false;
      start_job();
      return run(action, conclude);
    }
    has_concluded_ = true;
    job().confine_to(everyone_);
    conclude(final_outcome(outcome));
  };
  const Job::Sequel sequel{.recovers = std::bind_front(&Engine::decide_on_recovery, this),
                           .without_unwinding = go_on};
  go_on(job().run([&] { return attempt(action); }, sequel));
}

void Engine::find_readers() {
  if (options_.from) return roster_.note_only_source(find_origin(job(), *options_.from, options_.source));
  if (!platform_.find_nodes_without_source) return;
  for (const auto& [node, why] : platform_.find_nodes_without_source(job(), options_.source)) {
    roster_.note_without_source(node, why);
  }
}

Exit Engine::attempt(const std::function<Exit()>& action) {
  if (!has_probed_ && reads_source(options_.action)) find_readers();
  has_probed_ = true;
  if (const std::string warnings = roster_.take_warnings(); !warnings.empty()) job().inform(warnings);

  Exit status = Exit::ok;
  if (roster_.is_active(everyone_.node)) {
    confine_job();
    status = action();
  }
  job().reunite(roster_.is_active(everyone_.node));
  gather_node_notes();
  status = static_cast<Exit>(everyone_.world.reduced(static_cast<std::uint64_t>(status), Reduce::max));
  // Under --split, no other node has the files of a bad one.
  const bool has_enough_copies =
      options_.action == Action::verify && !options_.split && roster_.spare_nodes() >= 0;
  return has_enough_copies ? Exit::ok : status;
}

bool Engine::decide_on_recovery(const Outcome& outcome) {
  is_recovering_ = roster_.recover_from(outcome) && reads_source(options_.action);
  // A list is not read again.
  const bool is_list_gone =
      dataset_ ? options_.source.files_from && dataset_->is_list_dropped : options_.source.files_from == "-";
  if (is_list_gone) is_recovering_ = false;
  const bool keeps_workspace = is_recovering_ && is_workspace_open_ && roster_.is_active(everyone_.node);
  if (keeps_workspace) job().workers().keep_all_work(options_.job.timeout);
  return is_recovering_;
}

void Engine::close_source() {
  const bool is_all_idle = std::ranges::all_of(jobs_, [](Job& job) { return job.is_at_rest(); });
  job().step([&] {
    if (!is_all_idle || !dataset_) return;
    source_reader_.reset();
    dataset_->source.reset();
  });
}

void Engine::gather_node_notes() {
  Comm& world = everyone_.world;
  if (!world.any(source_trouble_ || has_bad_copy_)) return;
  const bool has_note = source_trouble_ || has_bad_copy_;
  for (const std::string& note : world.all_gather(
           has_note ? packed(everyone_.node, has_bad_copy_, source_trouble_.value_or("")) : "")) {
    if (note.empty()) continue;
    NodeId node;
    bool is_bad = false;
    std::string trouble;
    Unpacker{note}(node, is_bad, trouble);
    if (is_bad) roster_.note_bad(node);
    if (!trouble.empty()) roster_.note_without_source(node, trouble);
  }
  if (const std::string warnings = roster_.take_warnings(); !warnings.empty()) job().inform(warnings);
}

Outcome Engine::final_outcome(Outcome outcome) const {
  const bool has_too_few = options_.min_nodes && outcome.has_failed() && roster_.spare_nodes() < 0;
  if (has_too_few && everyone_.world.is_root()) {
    say(fmt::format("datastage: {} of {} nodes are left, and --min-nodes asks for {}",
                    roster_.active_nodes().size(), everyone_.nodes(), roster_.min_nodes()));
  }
  return outcome;
}

}  // namespace datastage
