#include "datastage/relocate/find_environments.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "datastage/relocate/substitution.hpp"

namespace datastage {
namespace {

/// The type of environment that has such an entry in its root, if any has.
std::optional<Environment::Type> type_marked_by(const Entry& entry) {
  const std::string_view path = entry.path();
  if (entry.kind == Kind::directory && path.ends_with("/conda-meta")) return Environment::Type::conda;
  if (entry.kind == Kind::file && path.ends_with("/pyvenv.cfg")) return Environment::Type::venv;
  return std::nullopt;
}

/// The real and the typed path of the directory that holds `marker`, as far as programs can use them.
std::vector<std::string> prefixes_in_source(const Dataset& dataset, const Entry& marker) {
  if (dataset.holds_archives || !dataset.source->is_mounted()) return {};
  std::vector<std::string> prefixes;
  for (const std::string& path :
       {source_path(dataset.operands, marker), typed_path(dataset.operands, marker)}) {
    const std::string normal = std::filesystem::path{path}.lexically_normal();
    const std::string_view prefix = parent_of(normal);
    if (prefix.starts_with('/') && name_of(normal) == name_of(marker.path())) prefixes.emplace_back(prefix);
  }
  return prefixes;
}

void refuse_unusable(const std::vector<Environment>& environments, const LocalCopy& copy) {
  const Target& target = copy.workspace().target();
  if (target.is_original) return;
  for (const Environment& environment : environments) {
    if (can_be_prefix(extended(target.path, environment.root))) continue;
    throw Error{Exit::usage,
                fmt::format("cannot relocate an environment to {}: its scripts could not name a "
                            "path with a quote, a backslash, '$', ':' or an unprintable character",
                            quote(extended(target.path, environment.root)))};
  }
  for (std::uint32_t index = 0; index < copy.entries().owned(); ++index) {
    const Entry& entry = copy.entries()[index];
    if (copy.share().is_wanted(index) || entry.kind != Kind::file) continue;
    if (const auto place = locate(environments, entry.path())) {
      throw Error{Exit::usage, fmt::format("cannot relocate {}, because --split gives some of its files to "
                                           "other nodes; name it with --common",
                                           copy.shown(environments[place->environment].root))};
    }
  }
}

/// One that lies deeper may be part of a container's image, where it is in the right place.
bool is_near_operand(const Environment& environment) {
  return parent_of(environment.root).size() <= environment.operand_root.size();
}

}  // namespace

std::vector<Environment> find_environments(Comm& node_comm, const Dataset& dataset, const Manifest& entries) {
  std::string markers;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (type_marked_by(entries[index])) markers += entries[index].bytes();
  }
  std::map<std::string, Environment> by_root;
  for (const std::string& part : node_comm.all_gather(markers)) {
    for_each_entry(part, [&](const Entry& marker) {
      const std::string root{parent_of(marker.path())};
      const Environment::Type type = type_marked_by(marker).value_or(Environment::Type::conda);
      if (type == Environment::Type::venv && by_root.contains(root)) return;
      by_root[root] = {type, root, dataset.operands.of(marker).staged, prefixes_in_source(dataset, marker)};
    });
  }
  std::vector<Environment> environments;
  for (auto& [root, environment] : by_root) {
    // A pyvenv.cfg that is itself an operand marks nothing.
    if (below(environment.operand_root, root)) environments.push_back(std::move(environment));
  }
  return environments;
}

void check_environments(Job& job, const Options& options, const Dataset& dataset, const LocalCopy& copy) {
  const auto environments = find_environments(*job.cluster().node_comm, dataset, copy.entries());
  if (options.relocate && environments.empty())
    job.inform("datastage: warning: nothing to relocate: the source has no conda-meta and no pyvenv.cfg");
  if (options.relocate) return job.step([&] { refuse_unusable(environments, copy); });
  const auto found = std::ranges::find_if(environments, is_near_operand);
  if (found == environments.end()) return;
  job.inform(fmt::format("datastage: {} is a Python environment; add --relocate to make it work from there",
                         copy.shown(found->root)));
}

}  // namespace datastage
