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
    inside = goes_inside(dataset.holds_archives ? Form::directory : options.form, options.destination, first,
                         dataset.operands.size(), by_node, cluster.hosts);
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

/// Whether the operand is the very entry at `path`, or a link there was given as the operand.
bool lies_at(const Operand& operand, const std::string& path) {
  const auto found = own_status(path);
  const auto is_found = [&](const std::optional<Status>& status) {
    return status && status->is_same_file(*found);
  };
  return found &&
         (is_found(own_status(operand.real)) || is_found(own_status(without_final_slashes(operand.typed))));
}

/// Collective over the world. Under --from, whether DEST is the only SOURCE itself. cp would copy into it.
bool is_destination_the_source(Job& job, const Options& options, const OperandTable& operands) {
  if (!options.from || options.form != Form::guess || operands.size() > 1) return false;
  bool is_source = false;
  job.step([&] {
    if (!job.cluster().world.is_root()) return;
    is_source = lies_at(operands.front(), make_target(options.destination, false, operands.front(), 1).path);
  });
  return job.cluster().world.any(is_source);
}

/// Collective over the world. Under --from, whether all operands lie where this node's copies would.
bool holds_the_original(Job& job, const Target& target, const OperandTable& operands) {
  bool lie_in_place = job.cluster().world.is_root();
  job.step([&] {
    for (std::uint32_t index = 0; lie_in_place && index < operands.held(); ++index) {
      lie_in_place = lies_at(operands[index], target.path + operands[index].staged);
    }
  });
  return job.cluster().world.any(lie_in_place) && job.cluster().is_on_first_node();
}

/// Collective over the world. It is one tree however many archives there are, and they may lie in it.
Target directory_to_unpack_into(Job& job, const Options& options, const Dataset& dataset) {
  const bool inside = agree_on_inside(job, options, dataset);
  Target target;
  job.step([&] {
    target = make_target(options.destination, inside, dataset.operands.front(), 1);
    if (job.cluster().is_leader()) refuse_planted_destination(options.destination, target);
  });
  return target;
}

}  // namespace

Target find_target(Job& job, const Options& options, const Dataset& dataset) {
  if (dataset.holds_archives) return directory_to_unpack_into(job, options, dataset);
  const Cluster& cluster = job.cluster();
  const bool inside =
      !is_destination_the_source(job, options, dataset.operands) && agree_on_inside(job, options, dataset);
  Target target;
  job.step([&] {
    const Operand first = dataset.operands.front();
    target = make_target(options.destination, inside, first, dataset.operands.size());
    if (!inside && options.form == Form::guess && first.kind == Kind::directory) {
      target.copy_of = source_names(dataset, first);
    }
  });
  if (options.from) target.is_original = holds_the_original(job, target, dataset.operands);
  job.step([&] {
    if (target.is_original) return;
    if (cluster.is_leader()) refuse_planted_destination(options.destination, target);
    if (dataset.is_mounted_here()) {
      refuse_self_copies(job.threads(), target, dataset.operands, cluster.world.is_root());
    }
  });
  return target;
}

}  // namespace datastage
