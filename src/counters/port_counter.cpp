#include "datastage/counters/port_counter.hpp"

#include <algorithm>

#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/discover.hpp"

namespace datastage {
namespace {

struct CounterFiles {
  std::filesystem::path directory;
  const char* tx;
  const char* rx;
  std::uint64_t unit_bytes = 1;
};

/// Where a port's counters may be, the most likely first.
std::vector<CounterFiles> counter_candidates(const Port& port, const std::filesystem::path& sysfs) {
  const auto statistics = sysfs / "class/net" / port.interface / "statistics";
  const CounterFiles of_interface{statistics, "tx_bytes", "rx_bytes"};
  if (!is_rdma(port.fabric)) return {of_interface};
  if (port.fabric == Fabric::slingshot) {
    return {{sysfs / "class/cxi" / port.device / "device/telemetry", "hni_sts_tx_ok_octets",
             "hni_sts_rx_ok_octets"}};
  }
  const auto device = sysfs / "class/infiniband" / port.device;
  // Only Soft-RoCE sends through its interface. A real card's RDMA traffic does not show there.
  if (!read_attribute(device / "parent").empty()) return {of_interface};
  const auto directory = device / "ports" / std::to_string(port.number);
  return {{directory / "counters", "port_xmit_data", "port_rcv_data", 4},
          {directory / "hw_counters", "tx_bytes", "rx_bytes"},
          {device / "hw_counters", "tx_bytes", "rx_bytes"},
          {directory / "hw_counters", "tx_rdma_ucast_bytes", "rx_rdma_ucast_bytes"}};
}

/// Slingshot appends "@time". InfiniBand's counters, of 32 bits on old cards, stop at their maximum.
std::optional<std::uint64_t> read_count(const std::filesystem::path& file) {
  const std::string text = read_attribute(file);
  const auto count = parse_number(text.substr(0, text.find('@')));
  if (count && (*count == UINT32_MAX || *count == UINT64_MAX)) return std::nullopt;
  return count;
}

}  // namespace

PortCounter::PortCounter(Port port, const std::filesystem::path& sysfs) : port_{std::move(port)} {
  for (const CounterFiles& files : counter_candidates(port_, sysfs)) {
    tx_ = files.directory / files.tx;
    rx_ = files.directory / files.rx;
    unit_bytes_ = files.unit_bytes;
    if (read()) break;
  }
}

std::optional<PortBytes> PortCounter::read() const {
  const auto tx = read_count(tx_);
  const auto rx = read_count(rx_);
  if (!tx || !rx) return std::nullopt;
  return PortBytes{*tx * unit_bytes_, *rx * unit_bytes_};
}

std::vector<PortCounter> counters_for(const std::vector<Port>& ports, const std::filesystem::path& sysfs) {
  std::vector<PortCounter> counters;
  for (const Port& port : ports) {
    if (!port.up || port.fabric == Fabric::loopback) continue;
    PortCounter counter{port, sysfs};
    const auto counts_the_same = [&](const PortCounter& other) { return other.same_source(counter); };
    if (std::ranges::none_of(counters, counts_the_same)) counters.push_back(std::move(counter));
  }
  return counters;
}

std::optional<PortBytes> bytes_between(const std::optional<PortBytes>& before,
                                       const std::optional<PortBytes>& after) {
  if (!before || !after || after->tx < before->tx || after->rx < before->rx) return std::nullopt;
  return PortBytes{after->tx - before->tx, after->rx - before->rx};
}

}  // namespace datastage
