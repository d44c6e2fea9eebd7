#include <fmt/core.h>
#include <malloc.h>

#include <cstdlib>

#include "datastage/catalog/consistency.hpp"
#include "datastage/catalog/source_probe.hpp"
#include "datastage/cli/datastage_options.hpp"
#include "datastage/launch/advice.hpp"
#include "datastage/launch/process.hpp"
#include "datastage/report/node_lists.hpp"
#include "datastage/report/recorder.hpp"
#include "datastage/stage/stage.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/limits.hpp"
#include "datastage/traffic/check_binding.hpp"
#include "datastage/traffic/traffic.hpp"
#include "datastage/upkeep/remove.hpp"
#include "datastage/upkeep/status.hpp"
#include "datastage/verify/verify.hpp"

namespace datastage {
namespace {

/// Otherwise each process would take itself for the whole job, and read the whole dataset.
void require_one_job(const Cluster& cluster, bool launched_first) {
  const int launched = launched_ranks().value_or(1);
  if (cluster.world.size() > 1 || launched == 1) return;
  if (!launched_first) {  // Only the first process says why, and needs a moment before an exit ends the job.
    std::this_thread::sleep_for(std::chrono::seconds{2});
    std::_Exit(static_cast<int>(Exit::usage));
  }
  throw Error{
      Exit::usage,
      fmt::format("the launcher started {} processes, but MPI sees only this one; their PMI does not "
                  "match. Try srun --mpi=pmix or --mpi=pmi2, or the mpirun of the MPI that datastage was "
                  "built with",
                  launched)};
}

/// For what is allowed, but seldom meant.
void warn_of_likely_slips(const Job& job, const Options& options) {
  if (const int nodes = nodes_around_unlaunched_process(); nodes > 1) {
    job.inform(fmt::format(
        "datastage: warning: the job has {} nodes, but this run is on {} alone; start it with srun", nodes,
        escaped(node_name())));
  }
  if (options.source.recursive && options.mode &&
      (options.mode->apply(S_IRWXU, Kind::directory) & S_IXUSR) == 0) {
    job.inform("datastage: warning: with this --chmod nobody but root can enter the directories; try 750");
  }
}

void require_enough_nodes(const Engine& engine) {
  if (const int copies = engine.options().split.value_or(SplitOptions{}).copies;
      copies > engine.everyone().nodes()) {
    throw Error{Exit::usage, fmt::format("--copies asks for {} groups of nodes, but the job has {} nodes",
                                         copies, engine.everyone().nodes())};
  }
  if (engine.roster().spare_nodes() >= 0) return;
  throw Error{Exit::usage, fmt::format("--min-nodes asks for {} nodes, but the job has {}",
                                       engine.roster().min_nodes(), engine.everyone().nodes())};
}

std::string done_line(Engine& engine) {
  const Options& options = engine.options();
  // Their verdict and table are the last lines.
  if (options.action == Action::check_binding || options.action == Action::status) return {};
  const RunStats& stats = engine.stats();
  const bool is_dry = options.action == Action::dry_run || options.is_dry_removal;
  const double seconds = engine.job().clock().elapsed().count();
  const double rate = is_dry ? 0 : static_cast<double>(stats.moved_bytes) / seconds;
  std::string line = fmt::format("DONE files={} secs={:.2f} GB/s={:.3f} bytes={} moved={} nodes={} lanes={}",
                                 stats.files, seconds, rate / 1e9, stats.bytes, stats.moved_bytes,
                                 engine.everyone().nodes(), engine.everyone().lanes);
  if (options.min_nodes || options.good_nodes || options.bad_nodes) {
    line += fmt::format(" good={} bad={}", engine.roster().good_hosts().size(),
                        engine.roster().bad_hosts().size());
  }
  return line + (is_dry ? " dry-run\n" : "\n");
}

Exit act(Engine& engine) {
  switch (engine.options().action) {
    case Action::stage: stage(engine); break;
    case Action::dry_run: dry_run(engine); break;
    case Action::network_only: network_only(engine); break;
    case Action::status: show_status(engine); break;
    case Action::remove: remove_copy(engine); break;
    case Action::verify: return verify(engine) ? Exit::ok : Exit::differs;
    case Action::check_binding: return check_binding(engine);
  }
  return Exit::ok;
}

/// What a process settles alone, before MPI starts.
struct Setup {
  Options options;
  std::vector<std::string> typed_options;
  Binding binding;
  Allowance allowance;
  /// It is held back until the ranks can talk, so that it is reported once and not by each.
  std::exception_ptr mistake;
};

/// Collective over the world. Checks that the ranks make one job, and have been asked for the same.
void begin_run(Engine& engine, Recorder& recorder, Setup& setup, bool launched_first) {
  Job& job = engine.job();
  Options& options = setup.options;
  recorder.begin();
  job.step([&] {
    if (setup.mistake) std::rethrow_exception(setup.mistake);
    require_one_job(job.cluster(), launched_first);
    if (job.cluster().world.is_root()) require_enough_nodes(engine);
  });
  require_same_options(job, options);
  warn_of_poor_start(job, setup.binding, setup.allowance, options.memory_bytes);
  // All ranks must cut their buffers alike.
  const std::uint64_t memory_bytes = std::min(options.memory_bytes, setup.allowance.buffer_bytes);
  options.memory_bytes = job.cluster().world.reduced(memory_bytes, Reduce::min);
  warn_of_likely_slips(job, options);
}

[[noreturn]] void run_job(Setup& setup) {
  const bool launched_first = launched_rank() == 0;
  const auto start_library = [&](Library::Observer observer) -> std::unique_ptr<Library> {
    if (!under_launcher()) return std::make_unique<NoLibrary>();
    return mpi_library(std::move(observer),
                       {.chosen = !setup.binding.nics.empty(), .rdma = setup.binding.rdma});
  };
  Process process{setup.options.job, start_library, advice_on_failed_start(setup.binding, setup.allowance)};
  const Platform platform{.find_nodes_without_source = find_nodes_without_source,
                          .connect_peers = mpi_transport,
                          .make_relay = mpi_relay};
  std::optional<Engine> engine;
  process.prepare(
      [&] { engine.emplace(process.cluster(), process, setup.options, setup.binding, platform); });
  Recorder recorder{*engine, setup.typed_options};
  NodeLists node_lists{*engine};
  process.before_exit([&](const Outcome& outcome, bool together) {
    node_lists.before_exit(outcome, together);
    recorder.before_exit(outcome, together);
  });

  const Outcome beginning = engine->job().run([&] {
    begin_run(*engine, recorder, setup, launched_first);
    node_lists.begin();
    return Exit::ok;
  });
  if (beginning.has_failed()) process.end_together(beginning);

  const auto conclude = [&](const Outcome& outcome) {
    if (outcome.has_failed()) process.end_together(outcome);
    process.end_together(engine->job().run([&] {
      engine->close_source();
      node_lists.end();
      recorder.end(outcome.status, outcome.status == Exit::ok ? done_line(*engine) : "");
      return outcome.status;
    }));
  };
  engine->run([&] { return act(*engine); }, conclude);
  std::abort();  // The conclusion has ended the process.
}

int run_datastage(const std::vector<std::string>& argv) {
  // A fixed threshold makes malloc give large blocks back, so the walk's buffers do not outlast the walk.
  mallopt(M_MMAP_THRESHOLD, 128_KiB);
  Setup setup;
  try {
    const Arguments arguments{datastage_program(), argv};
    if (const auto& answer = arguments.answer()) {
      print(*answer);
      return 0;
    }
    setup.typed_options = arguments.long_forms();
    // A mistake in another option is reported there too.
    if (!arguments.has("status")) setup.options.report = arguments.text("report");
    setup.options = datastage_options(arguments);
    setup.allowance = adapt_to_limits();
    setup.options.job.most_threads = setup.allowance.threads;
    setup.binding = bind_self(setup.options.bind, linked_mpi());
    if (setup.binding.rdma && under_launcher()) adapt_to_lock_limit(setup.allowance, least_memory_bytes);
  } catch (const std::exception& error) {
    if (!under_launcher() && !setup.options.report) throw;
    setup.mistake = std::current_exception();
  }
  run_job(setup);
}

/// Runs after MPI's exit handlers, and keeps destructors away from what other threads may still be using.
void exit_at_once(int status, void* /*unused*/) {
  std::fflush(stdout);
  std::_Exit(status);
}

}  // namespace
}  // namespace datastage

int main(int argc, char** argv) try {
  on_exit(datastage::exit_at_once, nullptr);
  return datastage::run_datastage({argv, argv + argc});
} catch (const std::exception& error) {
  return datastage::report_fatal("datastage", error);
}
