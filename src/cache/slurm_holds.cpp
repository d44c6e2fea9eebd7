#include "datastage/cache/slurm_holds.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "datastage/cache/processes.hpp"
#include "datastage/cache/slurm_queue.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/proc.hpp"

namespace datastage {
namespace {

std::string pack_holds(const std::vector<SlurmHold>& holds) {
  std::string bytes;
  for (const SlurmHold& hold : holds) pack(bytes, hold.job, hold.boot, hold.node, hold.placed);
  return bytes;
}

std::vector<SlurmHold> unpack_holds(std::string_view bytes) {
  std::vector<SlurmHold> holds;
  for (Unpacker unpack{bytes}; !unpack.empty();) {
    SlurmHold& hold = holds.emplace_back();
    unpack(hold.job, hold.boot, hold.node, hold.placed);
  }
  return holds;
}

/// What rank 0 tells a node.
struct SlurmAnswer {
  bool has_squeue = true;
  std::string doubt;
  std::vector<SlurmHold> ended;
};

/// On rank 0. Replaces each node's holds by its packed answer.
void answer_nodes(std::vector<std::string>& by_node) {
  SlurmQueue queue;
  for (std::string& part : by_node) {
    std::vector<SlurmHold> holds = unpack_holds(part);
    std::erase_if(holds, [&](const SlurmHold& hold) { return !queue.has_left(hold.job, hold.node); });
    part = packed(queue.is_installed(), queue.trouble(), pack_holds(holds));
  }
}

SlurmAnswer unpack_answer(std::string_view bytes) {
  SlurmAnswer answer;
  std::string_view ended;
  Unpacker{bytes}(answer.has_squeue, answer.doubt, ended);
  answer.ended = unpack_holds(ended);
  return answer;
}

}  // namespace

// mpirun may start the other nodes' ranks without Slurm's variables.
std::string own_slurm_job(const Cluster& cluster) {
  const auto id = parse_number(environment("SLURM_JOB_ID").value_or(""));
  return cluster.world.broadcast(id ? std::to_string(*id) : "");
}

// A hold is a link that is named after the job, since a link appears together with its text.
std::vector<SlurmHold> slurm_holds_on(const Target& copy) {
  std::vector<SlurmHold> holds;
  const std::string path = joined(copy.state, state_name::holds);
  const File anywhere = File::working_directory(Exit::destination);
  const auto if_still_there = [](const std::function<void()>& read) {
    try {
      read();
    } catch (const Error& error) {
      if (error.code() != ENOENT) throw;
    }
  };
  if_still_there([&] {
    open_directory(anywhere, path).list([&](std::string_view job) {
      const auto status = anywhere.status_of(joined(path, job));
      if (!status || status->kind != Kind::link || !parse_number(job)) return;
      if_still_there([&] {
        const std::string text = anywhere.read_link(joined(path, job));
        const std::size_t space = std::min(text.find(' '), text.size());
        holds.push_back({std::string{job}, text.substr(0, space), std::string{trimmed(text.substr(space))},
                         status->mtime});
      });
    });
  });
  return holds;
}

void place_slurm_hold(const File& state, const std::string& job) {
  // The nodes of a heterogeneous job may not belong to the part whose id they see.
  const std::string node = environment("SLURM_HET_SIZE") ? "" : environment("SLURMD_NODENAME").value_or("");
  const std::string text = fmt::format("{} {}", boot_id(), node);
  make_directory(state, state_name::holds, S_IRWXU);
  const File holds = open_directory(state, state_name::holds);
  const std::string draft = job + ".new";
  remove_entry({holds, draft}, Kind::link);
  holds.call("create", draft, [&](int at) { return symlinkat(text.c_str(), at, draft.c_str()); });
  move_entry({holds, draft}, {holds, job});
}

void remove_slurm_hold(const File& state, const std::string& job) {
  if (state.status_of(state_name::holds))
    remove_entry({open_directory(state, state_name::holds), job}, Kind::link);
}

void EndedHolds::ask_about(Job& job, const std::vector<SlurmHold>& holds) {
  const Cluster& cluster = job.cluster();
  if (!cluster.world.any(!holds.empty())) return;
  std::vector<std::string> by_node;
  if (cluster.is_leader()) by_node = cluster.lane_comm->gather(pack_holds(holds));
  job.step([&] {
    if (cluster.world.is_root()) answer_nodes(by_node);
  });

  SlurmAnswer answer;
  if (cluster.is_leader()) answer = unpack_answer(cluster.lane_comm->scatter(std::move(by_node)));
  job.step_on_leaders([&] {
    const std::string boot = boot_id();
    for (const SlurmHold& hold : holds) {
      // Where Slurm cannot be asked at all, as in a container, a job lasts as long as its processes here.
      const bool has_no_process = !answer.has_squeue && !has_process_with("SLURM_JOB_ID=" + hold.job);
      if (hold.boot != boot || has_no_process) answer.ended.push_back(hold);
    }
  });
  answer = unpack_answer(cluster.node_comm->broadcast(packed(true, answer.doubt, pack_holds(answer.ended))));
  ended_.insert(answer.ended.begin(), answer.ended.end());
  doubt_ = answer.doubt;
}

}  // namespace datastage
