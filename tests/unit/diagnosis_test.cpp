#include <doctest/doctest.h>

#include <random>

#include "datastage/job/progress.hpp"
#include "datastage/report/diagnosis.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Nodes that were busy with everything for ten seconds, at rates within a fifth of 1 GB/s.
std::vector<HostVitals> busy_nodes(int count) {
  std::minstd_rand dice{1};
  const auto rate = [&] { return std::uniform_real_distribution{0.8e9, 1.2e9}(dice); };
  std::vector<HostVitals> nodes;
  for (int at = 0; at < count; ++at) {
    const Strain strain{4000, 10, 10, 10, 0, true};
    nodes.push_back({"n" + std::to_string(at), {strain, {rate(), rate(), rate(), rate()}}, {.transfer = 10}});
  }
  return nodes;
}

std::string slow_hosts_among(const std::vector<HostVitals>& nodes) {
  std::string text;
  for (const SlowNode& node : find_slow_nodes(nodes)) text += node.host + ':' + node.cause + ' ';
  return text;
}

TEST_CASE("diagnosis: each slow part is found among 2,048 nodes, and none among equals") {
  CHECK(slow_hosts_among(busy_nodes(2048)).empty());
  for (const NodePart& part : node_parts()) {
    std::vector<HostVitals> nodes = busy_nodes(2048);
    nodes[700].vitals.rates.*part.rate = 2.5e8;
    nodes[700].vitals.off_cpu_seconds = 7;
    nodes[700].vitals.source_block_rate = 1000;
    CHECK(slow_hosts_among(nodes) == "n700:" + std::string{part.cause} + ' ');
    CHECK(find_slow_nodes(nodes).at(0).slowdown == doctest::Approx(4).epsilon(0.02));
  }
}

TEST_CASE("diagnosis: a slow part that has not mattered is not named") {
  std::vector<HostVitals> nodes = busy_nodes(4);
  nodes[1].vitals = {{.seconds = 10, .source_seconds = 1, .disk_seconds = 1}, {1e8, 1e8, 1e8, 1e8}};
  nodes[2].vitals.rates.storage = 1e8;  // As many blocks as the others, so they were small files.
  CHECK(slow_hosts_among(nodes).empty());
}

TEST_CASE("diagnosis: where all nodes are short of CPU time, it takes more to stand out") {
  std::vector<HostVitals> nodes = busy_nodes(4);
  for (HostVitals& node : nodes) node.vitals.off_cpu_seconds = 5;
  nodes[1].vitals.rates.cpu = 3.5e8;
  CHECK(slow_hosts_among(nodes).empty());
  nodes[1].vitals.rates.cpu = 1e8;
  CHECK(slow_hosts_among(nodes) == "n1:cpu ");
}

TEST_CASE("diagnosis: the cause is named and not its effects, and whoever holds the run up comes first") {
  std::vector<HostVitals> nodes = busy_nodes(8);
  nodes[1].vitals.rates.storage = nodes[1].vitals.source_block_rate = 0;
  nodes[2].vitals.rates = {1e8, 1e8, 1e8, 3e8};
  nodes[3].vitals.rates.disk = 1e8;
  CHECK(slow_hosts_among(nodes) == "n3:disk n2:cpu n1:storage ");
  CHECK(find_bottleneck({{"walk", 1}, {"move", 10}}, nodes, find_slow_nodes(nodes)) == "write");
  CHECK(find_bottleneck({{"walk", 9}, {"move", 1}}, nodes, {}) == "transfer");
  CHECK(find_bottleneck({{"walk", 90}, {"move", 1}}, nodes, {}) == "walk");
  CHECK(find_bottleneck({{"lock", 20}, {"move", 10}}, nodes, find_slow_nodes(nodes)) == "lock");
}

TEST_CASE("diagnosis: one slow NIC of a node counts, and a slow flush counts against its disk") {
  const PipelineStats fast{.waits = {.transfer = 8}, .disk = {800, 1}, .network_bytes = 800, .nic_rate = 900};
  PipelineStats slow = fast;
  slow.nic_rate = 110;
  const Vitals node = merge_vitals({vitals_of(fast, 7, 1), vitals_of(slow, 0, 1), vitals_of(fast, 0, 1)});
  CHECK(node.rates.nic == 110);
  CHECK(node.may_nic_limit);
  CHECK_FALSE(vitals_of(fast, 0, 1).may_nic_limit);
  CHECK(node.disk_seconds == 7);
  CHECK(node.rates.disk == 300);
}

TEST_CASE("progress: the estimate waits for evidence, ignores a slow start and notices a halt") {
  ProgressEstimate estimate;
  const auto text_at = [&](int tenths, std::uint64_t done_bytes) {
    estimate.note(Seconds{tenths / 10.0}, {done_bytes, 600_MiB});
    return estimate.text();
  };
  CHECK(text_at(5, 1_MiB) == "1.0 MiB of 600.0 MiB (0%)");
  for (int tenths = 6; tenths < 30; ++tenths) (void)text_at(tenths, (tenths - 5) * 10_MiB);
  CHECK(text_at(30, 250_MiB) == "250.0 MiB of 600.0 MiB (41%), 100.0 MiB/s, 0:04 left");
  CHECK(text_at(130, 250_MiB) == "250.0 MiB of 600.0 MiB (41%), 2.9 MiB/s, 1:59 left");
}

}  // namespace
}  // namespace datastage
