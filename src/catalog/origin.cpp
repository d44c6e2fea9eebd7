#include "datastage/catalog/origin.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/bits.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string_view without_domain(std::string_view host) { return host.substr(0, host.find('.')); }

/// A launcher may know a host by its short name, where the host knows itself by its long one, or the reverse.
std::vector<NodeId> nodes_named(const Cluster& cluster, std::string_view typed) {
  const std::string name = lower(trimmed(typed));
  std::vector<NodeId> exact;
  std::vector<NodeId> similar;
  for (NodeId node; node.value() < cluster.nodes(); ++node) {
    const std::string host = lower(cluster.host_of(node));
    if (host == name) exact.push_back(node);
    if (without_domain(host) == name || host == without_domain(name)) similar.push_back(node);
  }
  return exact.empty() ? similar : exact;
}

bool has_entry_at(const std::string& path) try {
  return File::working_directory(Exit::source).status_of(path).has_value();
} catch (const Error& error) {
  return error.code() != ENOENT && error.code() != ENOTDIR;  // The walk reports any other error.
}

/// Collective over the world.
std::vector<std::string> hosts_that_have(Job& job, const std::string& path) {
  const Cluster& cluster = job.cluster();
  bool has_it = false;
  job.step_on_leaders([&] { has_it = has_entry_at(path); });
  Bits by_node;
  for (NodeId node; node.value() < cluster.nodes(); ++node) by_node.push_back(has_it && node == cluster.node);
  cluster.world.reduce(by_node.words(), Reduce::bit_or);
  std::vector<std::string> hosts;
  for (NodeId node; node.value() < cluster.nodes(); ++node) {
    if (by_node[node.index()]) hosts.push_back(cluster.host_of(node));
  }
  return hosts;
}

}  // namespace

NodeId find_origin(Job& job, std::string_view host, const SourceOptions& options) {
  const Cluster& cluster = job.cluster();
  const std::vector<NodeId> named = nodes_named(cluster, host);
  if (named.size() != 1) {
    job.refuse(
        {Exit::usage, fmt::format("--from {} names {} node of this job, whose hosts are {}", quote(host),
                                  named.empty() ? "no" : "more than one", format_hosts(cluster.hosts))});
  }
  const NodeId origin = named.front();
  if (options.files_from == "-" && origin != NodeId{0}) {
    job.refuse({Exit::usage, fmt::format("standard input reaches only {}; put the list in a file on {}",
                                         escaped(cluster.hosts.front()), escaped(cluster.host_of(origin)))});
  }
  const std::string path = options.operands.empty() ? options.files_from.value_or("-") : options.operands[0];
  if (options.operands.empty() && path == "-") return origin;

  bool is_missing = false;
  job.step_on_leaders([&] { is_missing = cluster.node == origin && !has_entry_at(path); });
  if (!cluster.world.any(is_missing)) return origin;
  const std::vector<std::string> hosts = hosts_that_have(job, path);
  job.refuse(
      {Exit::source, fmt::format("{} does not exist on {}{}", quote(path), escaped(cluster.host_of(origin)),
                                 hosts.empty() ? ", nor on any other node of this job"
                                               : "; --from would work with " + format_hosts(hosts))});
}

}  // namespace datastage
