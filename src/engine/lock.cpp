#include "datastage/engine/lock.hpp"

#include <fmt/core.h>

#include <random>

namespace datastage {
namespace {

/// Job::step_on_leaders(), but not on a node that has the original. That is only read, and needs no lock.
void step_on_lockers(Job& job, const Workspace& workspace, const std::function<void()>& work) {
  job.step_on_leaders([&] {
    if (!workspace.target().is_original) work();
  });
}

void require_own_storage(Workspace& workspace, const Cluster& cluster, std::uint64_t run,
                         const std::string& owner) {
  const auto other = workspace.leave_probe(run, owner);
  if (!other || other == owner) return;
  const NodeId other_node{static_cast<int>(parse_number(*other).value_or(0))};
  throw Error{Exit::usage,
              fmt::format("{} is shared with {}; stage to storage that each node has for itself",
                          quote(workspace.target().shown), escaped(cluster.host_of(other_node)))};
}

/// A leader's attempts to lock its node's workspace.
class LockAttempts {
 public:
  LockAttempts(Workspace& workspace, Seconds timeout) : workspace_{workspace}, timeout_{timeout} {}

  /// Throws Error once the run that holds the lock has made no progress for the timeout.
  [[nodiscard]] bool try_lock() {
    if (workspace_.try_lock()) {
      progress_seen_ = Clock::now();
      return true;
    }
    const Timestamp progress = workspace_.last_progress();
    if (progress != holders_progress_) progress_seen_ = Clock::now();
    holders_progress_ = progress;
    if (since(progress_seen_) <= timeout_) return false;
    throw Error{
        Exit::transport,
        fmt::format("another datastage run still holds the lock on {}, and has made no progress for {:g} s",
                    quote(workspace_.target().shown), timeout_.count())};
  }

 private:
  Workspace& workspace_;
  Seconds timeout_;
  Timestamp holders_progress_;
  Clock::time_point progress_seen_ = Clock::now();
};

/// Holds the lock on all nodes or on none, so two runs cannot each wait for the other's.
void lock_everywhere(Job& job, Workspace& workspace, std::uint64_t run) {
  std::minstd_rand jitter{static_cast<std::uint32_t>(run)};
  LockAttempts attempts{workspace, job.timeout()};
  const PhaseId interrupted = job.clock().current();
  for (bool is_first = true;; is_first = false) {
    bool is_locked = true;
    step_on_lockers(job, workspace, [&] { is_locked = attempts.try_lock(); });
    if (job.cluster().world.all(is_locked)) return job.clock().enter(interrupted);
    if (is_first) {
      job.clock().enter(PhaseId::lock);
      job.inform("datastage: waiting for another run that holds the lock on " +
                 quote(workspace.target().shown));
    }
    step_on_lockers(job, workspace, [&] {
      workspace.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds{50 + jitter() % 200});
    });
  }
}

/// Collective over the world.
std::uint64_t draw_run_number(const Cluster& cluster) {
  std::random_device entropy;
  return cluster.world.reduced(std::uint64_t{entropy()} * entropy(), Reduce::sum);
}

}  // namespace

void lock_destination(Job& job, Workspace& workspace) {
  const Cluster& cluster = job.cluster();
  const std::uint64_t run = draw_run_number(cluster);
  const std::string owner = std::to_string(cluster.node.value());
  const bool is_original = workspace.target().is_original;
  if (cluster.is_leader() && !is_original) job.workers().on_failure([&] { workspace.leave_for_next_run(); });

  // This comes before the lock, since nodes that share a destination would otherwise wait for each other.
  step_on_lockers(job, workspace, [&] {
    workspace.create();
    require_own_storage(workspace, cluster, run, owner);
  });
  lock_everywhere(job, workspace, run);
  keep_destination_locked(job, workspace);

  // A run that held the lock has removed the first probe.
  step_on_lockers(job, workspace, [&] { require_own_storage(workspace, cluster, run, owner); });
  job.step([&] {
    if (cluster.is_leader() || is_original || workspace.join(run, owner)) return;
    throw Error{Exit::usage, fmt::format("this rank's {} is not the one that the node's first rank sees",
                                         quote(workspace.target().shown))};
  });
}

void lock_for_removal(Job& job, Workspace& workspace) {
  const Cluster& cluster = job.cluster();
  const std::uint64_t run = draw_run_number(cluster);
  if (cluster.is_leader() && !workspace.target().is_original)
    job.workers().on_failure([&] { workspace.leave_for_next_run(); });
  step_on_lockers(job, workspace, [&] {
    workspace.create();
    try {
      require_own_storage(workspace, cluster, run, std::to_string(cluster.node.value()));
    } catch (const Error& error) {
      if (error.code() != ENOSPC && error.code() != EDQUOT) throw;
    }
  });
  lock_everywhere(job, workspace, run);
  keep_destination_locked(job, workspace);
}

void keep_destination_locked(Job& job, Workspace& workspace) {
  if (!job.cluster().is_leader() || workspace.target().is_original) return;
  job.workers().on_failure([&] { workspace.leave_for_next_run(); });
  job.workers().on_progress([&] { workspace.show_progress(); });
}

void release_destination(Job& job) {
  job.workers().on_progress({});
  job.workers().on_failure({});
}

}  // namespace datastage
