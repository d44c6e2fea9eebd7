#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "datastage/catalog/catalog.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// As Target::copy_of. A link such as "current" stays the same source when it is retargeted.
std::string source_names(const Dataset& dataset, const Operand& operand) {
  const std::string typed = std::filesystem::path{locate(operand.typed).path}.lexically_normal();
  return fmt::format("{0}{1}{2}{3}{1}", dataset.location_of(operand), '\0', dataset.source->prefix(),
                     without_final_slashes(typed));
}

/// Collective over the world. Rank 0 applies goes_inside() to what each node finds at DEST.
bool agree_on_inside(Job& job, const Options& options, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  const Operand first = dataset.operands.front();
  DestinationStatus own;
  job.step_on_leaders([&] { own = look_at(options.destination, source_names(dataset, first), first); });

  std::vector<DestinationStatus> by_node;
  if (cluster.is_leader()) {
    for (const std::string& part : cluster.lane_comm->gather(packed(own)))
      Unpacker{part}(by_node.emplace_back());
  }
  bool inside = false;
  job.step([&] {
    if (!cluster.world.is_root()) return;
    inside = goes_inside(options.form, options.destination, first, dataset.operands.size(), by_node,
                         cluster.hosts);
  });
  return cluster.world.any(inside);
}

/// Applies refuse_self_copy() to the operands that this rank holds. The error is that of the first.
void refuse_self_copies(ThreadPool& threads, const Target& target, const OperandTable& operands,
                        bool thorough) {
  std::mutex mutex;
  std::map<std::size_t, Error> first_error;
  threads.for_runs(operands.held(), 256, [&](std::size_t begin, std::size_t end) {
    try {
      for (auto index = static_cast<std::uint32_t>(begin); index < end; ++index) {
        refuse_self_copy(target, operands[index], thorough);
      }
    } catch (const Error& error) {
      const std::lock_guard lock{mutex};
      first_error.emplace(begin, error);
    }
  });
  if (!first_error.empty()) throw Error{first_error.begin()->second};
}

}  // namespace

Target find_target(Job& job, const Options& options, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  const bool inside = agree_on_inside(job, options, dataset);
  Target target;
  job.step([&] {
    const Operand first = dataset.operands.front();
    target = make_target(options.destination, inside, first, dataset.operands.size());
    if (!inside && options.form == Form::guess && first.kind == Kind::directory) {
      target.copy_of = source_names(dataset, first);
    }
    if (cluster.is_leader()) refuse_planted_destination(options.destination, target);
    if (dataset.source->is_mounted()) {
      refuse_self_copies(job.threads(), target, dataset.operands, cluster.world.is_root());
    }
  });
  return target;
}

}  // namespace datastage
