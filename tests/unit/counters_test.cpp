#include <doctest/doctest.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "datastage/report/wording.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/traffic/verdict.hpp"

using namespace datastage;

namespace {

struct FakeSysfs {
  const std::filesystem::path root =
      std::filesystem::temp_directory_path() / fmt::format("sysfs-{}", getpid());
  ~FakeSysfs() { std::filesystem::remove_all(root); }

  void put(const std::string& path, std::string_view text) const {
    std::filesystem::create_directories((root / "class" / path).parent_path());
    std::ofstream{root / "class" / path} << text << '\n';
  }
  [[nodiscard]] std::string read(const Port& port) const {
    const auto bytes = PortCounter{port, root}.read();
    return bytes ? fmt::format("{} {}", bytes->tx, bytes->rx) : "unavailable";
  }
};

/// A healthy job of two lanes, on rails "a" and "b".
std::vector<RankCheck> healthy_checks(int nodes) {
  std::vector<RankCheck> checks;
  for (int rank = 0; rank < 2 * nodes; ++rank) {
    const char* nic = rank % 2 == 0 ? "a" : "b";
    checks.push_back({.host = fmt::format("n{}", rank / 2),
                      .node = NodeId{rank / 2},
                      .rank = WorldRank{rank},
                      .lane = LaneId{rank % 2},
                      .planned = nic,
                      .good = "a,b",
                      .moved = nic,
                      .suspect = "gremlins",
                      .best_rate = 20e9});
  }
  return checks;
}

bool text_has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("each kind of counter is read in bytes") {
  const FakeSysfs sysfs;
  sysfs.put("infiniband/mlx/ports/2/counters/port_xmit_data", "10");
  sysfs.put("infiniband/mlx/ports/2/counters/port_rcv_data", "5000000000");
  CHECK(sysfs.read({"mlx", 2, Fabric::infiniband}) == "40 20000000000");
  sysfs.put("infiniband/efa/ports/1/hw_counters/tx_bytes", "1");
  sysfs.put("infiniband/efa/ports/1/hw_counters/rx_bytes", "2");
  CHECK(sysfs.read({"efa", 1, Fabric::efa}) == "1 2");
  sysfs.put("cxi/cxi0/device/telemetry/hni_sts_tx_ok_octets", "3@1700000000.123");
  sysfs.put("cxi/cxi0/device/telemetry/hni_sts_rx_ok_octets", "4@1700000000.123");
  CHECK(sysfs.read({"cxi0", 0, Fabric::slingshot}) == "3 4");

  sysfs.put("net/eth0/statistics/tx_bytes", "5");
  sysfs.put("net/eth0/statistics/rx_bytes", "6");
  sysfs.put("infiniband/rxe0/parent", "eth0");
  const Port interface { .device = "eth0", .interface = "eth0" };
  const Port soft{.device = "rxe0", .number = 1, .fabric = Fabric::roce, .interface = "eth0"};
  CHECK(sysfs.read(interface) == "5 6");
  CHECK(sysfs.read(soft) == "5 6");
  CHECK(counters_for({soft, interface}, sysfs.root).size() == 1);
  CHECK(sysfs.read({.device = "real", .number = 1, .fabric = Fabric::roce, .interface = "eth0"}) ==
        "unavailable");
}

TEST_CASE("a counter that is missing, stuck or reset is unavailable, never zero") {
  const FakeSysfs sysfs;
  const Port port{"mlx", 1, Fabric::infiniband};
  const auto set = [&](const char* text) {
    sysfs.put("infiniband/mlx/ports/1/counters/port_rcv_data", text);
  };
  sysfs.put("infiniband/mlx/ports/1/counters/port_xmit_data", "1");
  CHECK(sysfs.read(port) == "unavailable");
  for (const char* text : {"N/A (no PMA)", "4294967295", "18446744073709551615", "", "99"}) {
    set("100");
    Sampler sampler{counters_for({port}, sysfs.root), Clock::now(), 2};
    set("125");
    CHECK(sampler.history()[0].samples.rx_bytes == std::vector<std::uint64_t>{0, 100});
    set(text);
    CHECK(sampler.history()[0].samples.rx_bytes.empty());
  }
}

TEST_CASE("a report on 2,000 nodes adds up their NICs, finds the slowest and stays small") {
  std::vector<NodeReport> nodes(2000);
  for (int at = 0; at < 2000; ++at) {
    nodes[at] = {.host = fmt::format("n{}", at),
                 .waits = {1, at == 77 ? 1. : 8., at == 77 ? 7. : 0.},
                 .rates = {.disk = at == 77 ? 1e8 : 1e9},
                 .strain = {.seconds = 9, .disk_seconds = at == 77 ? 7. : 0.},
                 .ranks = {{.nics = {"p0"}}}};
    const Samples samples{{0, at == 0 ? 1. : 2., 4}, {0, 400, 800}, {0, 400, 800}};
    for (int nic = 0; nic < 8; ++nic) {
      nodes[at].nics.push_back({fmt::format("p{}", nic), "RoCE", 1, 800, 800, samples});
    }
  }
  nodes[5].nics[0] = {"p0", "RoCE"};
  nodes[5].nics.push_back({"mute", "RoCE"});
  nodes[5].ranks[0].nics = {"mute"};
  Report report{.phases = {{"walk", 1}, {"move", 9}}};
  add_nodes(report, nodes);

  CHECK(report.nics[0].samples.rx_bytes == std::vector<std::uint64_t>{0, 400 + 1998 * 200, 1999 * 800});
  CHECK(report.bindings[0].hosts == "n[0-4,6-1999]");
  const std::string summary = summary_text(report);
  CHECK(text_has(summary, "NIC p0 tx_bytes=1599200 rx_bytes=1599200 nodes=1999"));
  CHECK(text_has(summary, "NIC mute unavailable"));
  CHECK(text_has(summary, "bottleneck=write slowest_node=n77"));
  CHECK(report.nodes[77].nics[0].samples.seconds.size() == 3);
  CHECK(report.nodes[78].nics[0].samples.seconds.empty());
  CHECK(report_json(report).size() < 3_MiB);
}

TEST_CASE("traffic is traced to a NIC despite other traffic, or said to be untraceable") {
  const Binding binding{.planned = {"a"}, .settings = {"UCX_NET_DEVICES=a"}};
  const auto trace = [&](std::optional<PortBytes> on_a, std::optional<PortBytes> on_b) {
    return trace_traffic(binding, {{{.device = "a", .subnet = "1"}, on_a}, {{.device = "b"}, on_b}}, 1000);
  };
  CHECK(trace({{1010, 1010}}, {{9000, 9000}}).moved == "a");
  CHECK(trace({{1010, 1010}}, {}).unread.empty());
  CHECK(trace({{500, 500}}, {{500, 500}}).moved == "a,b");
  CHECK(trace({{5, 5}}, {{1010, 1010}}).moved == "b");
  CHECK(text_has(trace({{5, 5}}, {{1010, 1010}}).suspect, "ignores UCX_NET_DEVICES=a"));
  CHECK(trace({}, {{9000, 9000}}).unread == "a");
  CHECK(trace({{5, 5}}, {}).unread == "b");
}

TEST_CASE("the verdict on 2,000 nodes names the exceptions and nothing else") {
  std::vector<RankCheck> checks = healthy_checks(2000);
  Exit status = Exit::differs;
  std::string expected;
  SUBCASE("healthy") {
    status = Exit::ok;
    expected = "PASS";
  }
  SUBCASE("astray") {
    checks[15].moved = "eth0";
    expected = "n7 rank 15 (lane 1): its traffic took eth0, not b. Likely cause: gremlins";
  }
  SUBCASE("crowded everywhere") {
    for (RankCheck& check : checks) check.planned = check.moved = "a";
    expected = "2 ranks crowd a, with nothing on b. Likely cause: gremlins\n  likewise on n[1-1999]";
  }
  SUBCASE("a planned NIC idles") {
    checks[2].planned = "a,c";
    expected = "n1 rank 2 (lane 0): it leaves c idle";
  }
  SUBCASE("slow") {
    checks[3001].best_rate = 5e9;
    expected = "n1500 rank 3001 (lane 1): b is far slower than its peers";
  }
  SUBCASE("no counters") {
    checks[0].moved = "";
    checks[0].unread = "a";
    status = Exit::usage;
    expected = "INCONCLUSIVE";
  }
  const BindingVerdict verdict = judge_binding(checks);
  CAPTURE(verdict.text);
  CHECK(verdict.status == status);
  CHECK(text_has(verdict.text, expected));
  CHECK(text_has(verdict.text, "PASS") == (status == Exit::ok));
  CHECK(std::ranges::count(verdict.text, '\n') < 30);
}
