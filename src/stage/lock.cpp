#include "datastage/stage/lock.hpp"

#include <fmt/core.h>

#include <random>

namespace datastage {
namespace {

void probe(Workspace& workspace, const Cluster& cluster, std::uint64_t run, const std::string& owner) {
  const auto other = workspace.leave_probe(run, owner);
  if (!other || other == owner) return;
  const std::string& host = cluster.hosts[parse_number(*other).value_or(0)];
  throw Error{Exit::usage, fmt::format("{} is shared with {}; stage to storage that each node has for itself",
                                       quote(workspace.target().shown), escaped(host))};
}

/// Holds the lock on all nodes or on none, so two runs cannot each wait for the other's.
void lock_everywhere(Job& job, Workspace& workspace, std::uint64_t run) {
  const Cluster& cluster = job.cluster();
  const std::string shown = quote(workspace.target().shown);
  std::minstd_rand jitter{static_cast<std::uint32_t>(run)};
  Timestamp holders_progress;
  auto progress_seen = Clock::now();
  for (bool first = true;; first = false) {
    bool refused = false;
    job.step([&] {
      refused = cluster.is_leader() && !workspace.try_lock();
      const Timestamp before = holders_progress;
      if (refused) holders_progress = workspace.last_progress();
      if (!refused || holders_progress != before) {
        progress_seen = Clock::now();
      } else if (since(progress_seen) > job.timeout()) {
        throw Error{
            Exit::transport,
            fmt::format(
                "another datastage run still holds the lock on {}, and has made no progress for {:g} s",
                shown, job.timeout().count())};
      }
    });
    if (cluster.world.reduced(refused ? 1 : 0, Reduce::sum) == 0) return;
    if (first) job.inform(fmt::format("datastage: waiting for another run that holds the lock on {}", shown));
    job.step([&] {
      if (cluster.is_leader()) workspace.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds{50 + jitter() % 200});
    });
  }
}

}  // namespace

void claim(Job& job, Workspace& workspace) {
  const Cluster& cluster = job.cluster();
  std::random_device entropy;
  const std::uint64_t run = cluster.world.reduced(std::uint64_t{entropy()} * entropy(), Reduce::sum);
  const std::string owner = std::to_string(cluster.node);

  job.set_subject(workspace.target().shown);
  if (cluster.is_leader()) job.on_failure([&] { workspace.leave_for_next_run(); });
  // Before the lock: nodes that share a destination would otherwise wait for each other.
  job.step([&] {
    if (!cluster.is_leader()) return;
    workspace.create();
    probe(workspace, cluster, run, owner);
  });
  lock_everywhere(job, workspace, run);
  if (cluster.is_leader()) job.on_progress([&] { workspace.show_progress(); });
  job.step([&] {
    if (!cluster.is_leader()) return;
    probe(workspace, cluster, run, owner);  // The run that held the lock has swept the first one away.
  });
  job.step([&] {
    if (cluster.is_leader() || workspace.join(run, owner)) return;
    throw Error{Exit::usage, fmt::format("this rank's {} is not the one that the node's first rank sees",
                                         quote(workspace.target().shown))};
  });
}

void release(Job& job) {
  job.on_progress({});
  job.on_failure({});
}

}  // namespace datastage
