#include "datastage/compare/measurement.hpp"

#include <algorithm>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// A report's error as one line that is safe to print, whoever wrote the file.
std::string error_on_one_line(std::string_view error) {
  constexpr std::string_view program = "datastage: ";
  std::string line;
  for (std::string_view part : split(error, "\n")) {
    if (part.starts_with(program)) part.remove_prefix(program.size());
    if (!line.empty()) line += "; ";
    line += trimmed(part);
  }
  return escaped(line);
}

NicTraffic traffic_of_average_node(const NicReport& nic) {
  NicTraffic traffic{.name = nic.name};
  const double nodes = std::max(nic.nodes, 1);
  if (nic.rx_bytes) traffic.bytes = static_cast<double>(*nic.rx_bytes) / nodes;

  double earlier_seconds = 0;
  double earlier_bytes = 0;
  for (std::size_t sample = 0; sample < nic.samples.seconds.size(); ++sample) {
    const double seconds = nic.samples.seconds[sample];
    if (seconds <= earlier_seconds) continue;
    const double bytes = static_cast<double>(nic.samples.rx_bytes.at(sample)) / nodes;
    const double rate = std::max(bytes - earlier_bytes, 0.0) / (seconds - earlier_seconds);
    traffic.timeline.push_back({seconds, rate});
    earlier_seconds = seconds;
    earlier_bytes = bytes;
  }
  return traffic;
}

}  // namespace

Measurement measurement_of(const Report& report) {
  Measurement run{.backend = report.backend,
                  .error = report.exit ? error_on_one_line(report.error) : "the run did not end",
                  .nodes = static_cast<std::uint64_t>(report.node_count),
                  .bytes = report.moved_bytes,
                  .seconds = report.seconds,
                  .cpu_seconds = report.cpu_seconds / std::max(report.node_count, 1),
                  .phases = report.phases,
                  .report = std::make_shared<Report>(report)};
  for (const NicReport& nic : report.nics) run.nics.push_back(traffic_of_average_node(nic));
  // The transports alone are to be compared, without the time that they take to start.
  if (report.action == "network-only") run.seconds = report.move_seconds().value_or(report.seconds);
  return run;
}

Measurement side_by_side(const std::vector<Measurement>& nodes) {
  ensure(!nodes.empty(), "a run has a node");
  Measurement whole = std::ranges::max(nodes, {}, &Measurement::seconds);
  whole.nodes = nodes.size();
  whole.cpu_seconds = 0;
  for (const Measurement& node : nodes) {
    whole.cpu_seconds += node.cpu_seconds / static_cast<double>(nodes.size());
  }
  return whole;
}

}  // namespace datastage
