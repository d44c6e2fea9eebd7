#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <random>

#include "datastage/sys/error.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/topology/cpu_supply.hpp"
#include "datastage/topology/nic_settings.hpp"

using namespace datastage;

namespace {

/// Two packages of eight cores with two threads each. Their NUMA nodes are 0 and 8.
struct TestNode : Machine {
  TestNode() {
    for (int core = 0; core < 16; ++core) cores.push_back({{core, core + 16}, on_package(core / 8)});
  }
  static Locality on_package(int package) { return {{package}, {8 * package}}; }

  /// Each bus has a PCIe switch of its own. Buses 0 to 7 are on the first package.
  static Locality on_bus(int bus) {
    Locality locality = on_package(bus / 8);
    locality.bridges = {100U + bus, 200U + bus};
    return locality;
  }
  Port& add(const std::string& device, int bus, int number = 1, Fabric fabric = Fabric::infiniband) {
    return ports.emplace_back(Port{.device = device,
                                   .number = number,
                                   .fabric = fabric,
                                   .gbps = 200,
                                   .bus_id = fmt::format("0000:{:02x}:00.0", bus),
                                   .locality = on_bus(bus)});
  }
  void add_gpu(int bus) { gpus.push_back({fmt::format("0000:{:02x}:01.0", bus), on_bus(bus)}); }
  /// Virtual interfaces, each in an IP network of its own.
  void add_rails(std::initializer_list<const char*> names) {
    for (const char* name : names) {
      ports.push_back(
          {.device = name, .gbps = 10, .subnet = std::to_string(ports.size()), .interface = name});
    }
  }

  [[nodiscard]] std::vector<RankBinding> plan(const BindingGoal& goal) const {
    return plan_binding(*this, choose_rails(*this), goal);
  }
  /// Each rank's ports, as in "a:1,b:1 c:1".
  [[nodiscard]] std::string nics(int ranks, Near near = Near::nic) const {
    std::vector<std::string> lists;
    for (const RankBinding& rank : plan({ranks, near})) lists.push_back(format_list(port_names(rank.ports)));
    return format_list(lists, " ");
  }
  [[nodiscard]] std::string cpus(const BindingGoal& goal) const {
    std::vector<std::string> lists;
    for (const RankBinding& rank : plan(goal)) lists.push_back(format_ids(rank.cpus));
    return format_list(lists, " ");
  }
  [[nodiscard]] std::map<std::string, std::string> settings(int ranks, int rank, CommStack stack = {}) const {
    std::map<std::string, std::string> values;
    for (const Setting& it : nic_settings(*this, choose_rails(*this), plan({ranks}), rank, stack)) {
      values[it.name] = it.value;
    }
    return values;
  }
};

}  // namespace

TEST_CASE("two equally near NICs go to two ranks, one each") {
  TestNode node;
  node.add("a", 0);
  node.add("b", 0).bus_id = "0000:00:02.0";
  node.add_gpu(0);
  node.add_gpu(0);
  CHECK(node.nics(2) == "a:1 b:1");
  CHECK(node.nics(2, Near::gpu) == "a:1 b:1");
  CHECK(node.nics(1) == "a:1,b:1");
}

TEST_CASE("two dual-port cards go to two ranks, one card each") {
  TestNode node;
  for (const int number : {1, 2}) {
    node.add("z", 1, number);
    node.add("a", 2, number);
  }
  CHECK(node.nics(2) == "z:1,z:2 a:1,a:2");
  CHECK(node.nics(6) == "z:1 z:2 z:2 a:1 a:2 a:2");
  node.add_gpu(3);
  node.add_gpu(4);
  CHECK(node.nics(2, Near::gpu) == "z:1,z:2 a:1,a:2");
}

TEST_CASE("with NICs to spare, every GPU still gets a near one first") {
  TestNode node;
  for (const int bus : {0, 1, 8, 9}) node.add(fmt::format("p{}", bus), bus);
  for (const int bus : {2, 3, 10, 11}) node.add_gpu(bus);
  CHECK(node.nics(2, Near::gpu) == "p0:1,p8:1 p1:1,p9:1");
}

TEST_CASE("only live, fast ports are used") {
  TestNode node;
  node.add("down", 0).up = false;
  node.add("second", 1, 1).up = false;
  node.add("second", 1, 2);
  node.add("slow", 2).gbps = 100;
  node.add("fast", 3);
  node.add("eth0", 4, 0, Fabric::ethernet).gbps = 800;
  CHECK(node.nics(2) == "second:2 fast:1");
  CHECK(node.nics(1) == "second:2,fast:1");
  CHECK(choose_rails(node).notes.back() == "slow:1 runs at only 100 Gb/s, and is not used");
  CHECK(port_names(choose_rails(node, true).usable()) == std::vector<std::string>{"eth0"});
}

TEST_CASE("storage NICs beside eight compute NICs are passed over") {
  TestNode node;
  for (const int bus : {0, 1, 2, 3, 8, 9, 10, 11}) {
    node.add(fmt::format("c{}", bus), bus);
    node.add_gpu(bus);
  }
  const std::string compute = "c0:1 c1:1 c2:1 c3:1 c8:1 c9:1 c10:1 c11:1";
  SUBCASE("by their locality") {
    node.add("s0", 4);
    node.add("s1", 12);
  }
  SUBCASE("by their subnet") {
    node.add("s0", 0).subnet = "storage";
    node.add("s1", 8).subnet = "storage";
  }
  SUBCASE("by their fabric") {
    node.add("s0", 0, 1, Fabric::roce);
    node.add("s1", 8, 1, Fabric::roce);
  }
  CHECK(node.nics(8, Near::gpu) == compute);
  CHECK(node.nics(8) == compute);
}

TEST_CASE("a dead port moves its own lane and no other") {
  TestNode node;
  for (const int bus : {0, 1, 8, 9}) node.add(fmt::format("p{}", bus), bus);
  node.ports[2].up = false;
  CHECK(node.nics(4) == "p0:1 p1:1 p9:1 p9:1");
}

TEST_CASE("Ethernet rails are ordered by network, and virtual ones yield to real ones") {
  TestNode node;
  node.add_rails({"c", "a", "b"});
  CHECK(node.nics(3) == "c a b");
  node.add("eno1", 0, 0, Fabric::ethernet).gbps = 1;
  CHECK(node.nics(2) == "eno1 eno1");
}

TEST_CASE("plans are even, live and inside the cpuset on random nodes") {
  std::mt19937 random{3};
  for (int trial = 0; trial < 300; ++trial) {
    CAPTURE(trial);
    TestNode node;
    for (auto count = 1 + random() % 9; count > 0; --count) {
      node.add(fmt::format("p{}", count), static_cast<int>(random() % 16)).up =
          count == 1 || random() % 4 > 0;
    }
    for (auto count = random() % 5; count > 0; --count) node.add_gpu(static_cast<int>(random() % 16));
    IdSet allowed{static_cast<int>(random() % 32)};
    for (auto count = random() % 40; count > 0; --count) allowed.insert(static_cast<int>(random() % 32));
    node.confine_to(allowed);

    std::map<std::string, int> load;
    for (const Port& port : choose_rails(node).usable()) load[port.name()] = 0;
    const int ranks = 1 + static_cast<int>(random() % 12);
    for (const RankBinding& rank : node.plan({ranks, Near(random() % 2), CpuShare(random() % 3)})) {
      CHECK((!rank.ports.empty() && !rank.cpus.empty() && std::ranges::includes(allowed, rank.cpus)));
      for (const Port& port : rank.ports) load.at(port.name()) += port.up ? 1 : 100;
    }
    std::set<int> loads;
    for (const auto& [name, ranks_on_port] : load) loads.insert(ranks_on_port);
    CHECK((*loads.begin() >= 1 && *loads.rbegin() - *loads.begin() <= 1));
  }
}

TEST_CASE("CPUs follow the NIC or the GPU, and widen only when crowded") {
  TestNode node;
  node.add("a", 8);
  node.add_gpu(0);
  CHECK(node.cpus({2}) == "8-15,24-31 8-15,24-31");
  CHECK(node.plan({2})[0].numa == IdSet{8});
  CHECK(node.cpus({1, Near::gpu}) == "0-7,16-23");
  CHECK(node.cpus({2, Near::nic, CpuShare::exclusive}) == "8-11,24-27 12-15,28-31");
  CHECK(node.cpus({2, Near::nic, CpuShare::exclusive_nosmt}) == "8-11 12-15");
  node.confine_to({0, 1, 2, 3, 4, 5, 6, 8});
  CHECK(node.cpus({2}) == "0-6,8 0-6,8");
}

TEST_CASE("ranks that are near a NIC share out the GPUs nearest to it") {
  TestNode node;
  node.add("a", 8);
  node.add("b", 9);
  for (const int bus : {0, 1, 10, 11}) node.add_gpu(bus);
  node.gpus[3].locality = TestNode::on_bus(8);
  const auto plan = node.plan({2});
  CHECK(plan[0].gpu.value_or(GpuDevice{}).bus_id == "0000:0b:01.0");
  CHECK(plan[1].gpu.value_or(GpuDevice{}).bus_id == "0000:0a:01.0");
}

TEST_CASE("--nics takes names as typed, and refuses what cannot work") {
  TestNode node;
  node.add("mlx5_1", 0);
  node.add("mlx5_10", 1);
  node.add("mlx5_2", 2).up = false;
  node.add_rails({"eth0"});
  CHECK(format_list(port_names(named_rails(node, " MLX5_10:1, mlx5_1,mlx5_2,mlx5_1\r\n").usable())) ==
        "mlx5_10:1,mlx5_1:1");
  for (const char* list : {"mlx5", "", "mlx5_2", "mlx5_1,eth0"}) {
    CHECK_THROWS_AS((void)named_rails(node, list), Error);
  }
}

TEST_CASE("each fabric's libraries are told in their own words") {
  TestNode node;
  const auto fit = [&](const char* stem, int number, Fabric fabric) {
    node.ports.clear();
    for (const int unit : {1, 0}) node.add(fmt::format("{}{}", stem, unit), 8 - 8 * unit, number, fabric);
  };
  fit("mlx5_", 1, Fabric::infiniband);
  CHECK(node.settings(2, 0)["UCX_NET_DEVICES"] == "mlx5_1:1");
  CHECK(node.settings(2, 0)["NCCL_IB_HCA"] == "=mlx5_1:1");
  CHECK_FALSE(node.settings(2, 0).contains("OMPI_MCA_btl_tcp_if_include"));
  CHECK(node.settings(1, 0)["UCX_MAX_RNDV_RAILS"] == "2");
  fit("hfi1_", 1, Fabric::omnipath);
  CHECK(node.settings(2, 1)["HFI_UNIT"] == "0");
  fit("rdmap", 1, Fabric::efa);
  CHECK(node.settings(1, 0) == std::map<std::string, std::string>{{"FI_EFA_IFACE", "rdmap1,rdmap0"}});
  fit("cxi", 0, Fabric::slingshot);
  CHECK(node.settings(2, 0)["FI_CXI_DEVICE_NAME"] == "cxi1");
  CHECK(node.settings(4, 0, {.cray_mpich = true})["MPICH_OFI_NIC_MAPPING"] == "1:0,1;0:2,3");
}

TEST_CASE("on separate subnets a rank gets only its own ports") {
  TestNode node;
  node.add_rails({"rail0"});
  CHECK(node.settings(2, 0).empty());
  node.add_rails({"rail1", "rail2"});
  auto tcp = node.settings(3, 0, {.ucx_checks_routes = true});
  CHECK(tcp["UCX_NET_DEVICES"] == "rail0");
  CHECK(tcp["OMPI_MCA_btl_tcp_if_include"] == "rail0");
  CHECK(tcp["OMPI_MCA_reachable"] == "^netlink");
  CHECK_FALSE(tcp.contains("UCX_MAX_RNDV_RAILS"));

  node.add("a", 0).subnet = "one";
  node.add("b", 8).subnet = "two";
  CHECK(node.settings(2, 0)["UCX_NET_DEVICES"] == "a:1");
}

TEST_CASE("a UCX that would refuse the peers that it must connect gets the port that it likes least") {
  TestNode node;
  node.add_rails({"rail0", "rail1", "rail2"});
  CHECK(node.settings(3, 0, {.ucx_crosses_rails = true})["UCX_NET_DEVICES"] == "rail0");
  auto tcp = node.settings(3, 0, {.ucx_crosses_rails = true, .ucx_checks_routes = true});
  CHECK(tcp["UCX_NET_DEVICES"] == "rail0,rail2");
  CHECK(tcp["UCX_MAX_RNDV_RAILS"] == "1");

  node.add("mlx5_9", 0).subnet = "one";
  node.add("mlx5_10", 8).subnet = "two";
  CHECK(node.settings(2, 0, {.ucx_crosses_rails = true})["UCX_NET_DEVICES"] == "mlx5_9:1,mlx5_10:1");
  CHECK(node.settings(2, 1, {.ucx_crosses_rails = true})["UCX_NET_DEVICES"] == "mlx5_10:1");
}

TEST_CASE("libfabric is told more where a device's name is the start of another's") {
  TestNode node;
  node.add("mlx5_1", 0).interface = "ib0";
  node.add("mlx5_10", 8).interface = "ib1";
  node.add_rails({"ib0", "ib1"});
  CHECK(node.settings(2, 0)["FI_VERBS_IFACE"] == "ib0");
  CHECK(node.settings(2, 0)["MPIR_CVAR_CH4_OFI_PREF_NIC"] == "0");
  CHECK_FALSE(node.settings(2, 1).contains("FI_VERBS_IFACE"));
}

TEST_CASE("NCCL keeps off verbs only if the user has named interfaces") {
  TestNode node;
  node.add_rails({"eth0", "eth1"});
  CHECK_FALSE(node.settings(2, 0).contains("NCCL_NET"));
  node.add("mlx5_0", 0);
  const Rails named = named_rails(node, "eth0");
  const auto settings = nic_settings(node, named, plan_binding(node, named, {}), 0, {});
  CHECK(std::ranges::count(settings, "NCCL_NET=Socket", &Setting::text) == 1);
}

TEST_CASE("a rank spins only on a core to spare, near its NIC") {
  TestNode node;
  const std::vector<Port> far{node.add("a", 8)};
  const auto judge = [&](int cores, int sharers, bool slurm, const std::vector<Port>& ports = {}) {
    return judge_cpus({{node.cores.begin(), node.cores.begin() + cores}, 16, sharers, slurm}, ports);
  };
  CHECK((judge(16, 8, true, far).may_spin && judge(16, 8, true, far).warning.empty()));
  CHECK((!judge(16, 16, true).may_spin && judge(16, 16, true).warning.empty()));
  CHECK((!judge(2, 4, false).may_spin && judge(2, 4, false).warning.empty()));
  CHECK((!judge(1, 1, false).may_spin && judge(1, 1, false).warning.ends_with("--bind-to none")));
  CHECK(judge(8, 8, true).warning.find("one core each") != std::string::npos);
  CHECK_FALSE(judge(8, 1, true, far).may_spin);
  CHECK(judge(8, 1, true, far).warning.find("another socket") != std::string::npos);
}

TEST_CASE("a configuration file's last word counts, unless it is for other machines") {
  CHECK(configured_value("a=1\r\n# a=2\n a = 3 \r\nab=4\n", "a") == "3");
  CHECK(configured_value("a=1\n[Arm]\nCPU model=Vera\na=2\n", "a") == "1");
  CHECK(configured_value("[Other]\nProduct name=No such*\na=2\n[Any]\nb=1\n", "a") == std::nullopt);
  CHECK(configured_value("[Arm]\nCPU vendor=Fujitsu\n[Any]\nProduct name=*\na=2\n", "a") == "2");
}
