#include <fmt/core.h>
#include <malloc.h>

#include <cstdlib>

#include "datastage/catalog/consistency.hpp"
#include "datastage/cli/datastage_options.hpp"
#include "datastage/report/recorder.hpp"
#include "datastage/stage/stage.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/limits.hpp"
#include "datastage/traffic/check_binding.hpp"
#include "datastage/traffic/traffic.hpp"
#include "datastage/verify/verify.hpp"

namespace datastage {
namespace {

/// Otherwise each process would take itself for the whole job, and read the whole dataset.
void require_one_job(const Cluster& cluster, bool launched_first) {
  const int launched = launched_ranks().value_or(1);
  if (cluster.world.size() > 1 || launched == 1) return;
  if (!launched_first) {  // The first speaks for all, and needs a moment before an exit ends the job.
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

std::string done_line(const Job& job, const Options& options, const RunStats& stats) {
  if (options.action == Action::check_binding) return {};  // Its verdict is the last line.
  const bool is_dry = options.action == Action::dry_run;
  const double seconds = job.elapsed().count();
  const double rate = is_dry ? 0 : static_cast<double>(stats.moved_bytes) / seconds;
  return fmt::format("DONE files={} secs={:.2f} GB/s={:.3f} bytes={} moved={} nodes={} lanes={}{}\n",
                     stats.files, seconds, rate / 1e9, stats.bytes, stats.moved_bytes, job.cluster().nodes(),
                     job.cluster().lanes, is_dry ? " dry-run" : "");
}

Exit act(Job& job, const Options& options, const Binding& binding, RunStats& stats) {
  switch (options.action) {
    case Action::stage: stage(job, options, binding, stats); break;
    case Action::dry_run: dry_run(job, options, stats); break;
    case Action::network_only: network_only(job, options, binding, stats); break;
    case Action::verify: return verify(job, options, stats) ? Exit::ok : Exit::differs;
    case Action::check_binding: return check_binding(job, options, binding, stats);
  }
  return Exit::ok;
}

int run_datastage(const std::vector<std::string>& argv) try {
  // A fixed threshold makes malloc give large blocks back, so the walk's buffers do not outlast the walk.
  mallopt(M_MMAP_THRESHOLD, 128_KiB);

  // A mistake is held back until the ranks can talk, so that it is reported once and not by each.
  std::exception_ptr mistake;
  Options options;
  Binding binding;
  Allowance allowance;
  try {
    const Arguments arguments{datastage_program(), argv};
    if (const auto& answer = arguments.answer()) {
      print(*answer);
      return 0;
    }
    options.report = arguments.text("report");  // A mistake in another option is reported there too.
    options = datastage_options(arguments);
    allowance = adapt_to_limits();
    options.job.most_threads = allowance.threads;
    binding = bind_self(options.bind, mpi_peers());
  } catch (const std::exception& error) {
    if (!under_launcher() && !options.report) return report_fatal("datastage", error);
    mistake = std::current_exception();
  }

  const bool launched_first = launched_rank() == 0;
  Job job{
      options.job, [&](Watchdog& watchdog) {
        return under_launcher() ? mpi_world(watchdog, {!binding.nics.empty(), binding.rdma}) : solo_world();
      }};
  RunStats stats;
  Recorder recorder{job, options, binding, stats};
  job.run([&] {
    recorder.begin();
    job.step([&] {
      if (mistake) std::rethrow_exception(mistake);
      require_one_job(job.cluster(), launched_first);
    });
    require_same_options(job, options);
    // All ranks must cut their buffers alike.
    const std::uint64_t memory_bytes = std::min(options.memory_bytes, allowance.buffer_bytes);
    options.memory_bytes = job.cluster().world.reduced(memory_bytes, Reduce::min);
    warn_of_likely_slips(job, options);
    const Exit status = act(job, options, binding, stats);
    recorder.end(status, status == Exit::ok ? done_line(job, options, stats) : "");
    return status;
  });
} catch (const std::exception& error) {
  return report_fatal("datastage", error);
}

}  // namespace
}  // namespace datastage

int main(int argc, char** argv) {
  // Runs after MPI's exit handlers, and keeps destructors away from what other threads may still be using.
  on_exit([](int status, void* /*unused*/) { std::fflush(stdout), std::_Exit(status); }, nullptr);
  return datastage::run_datastage({argv, argv + argc});
}
