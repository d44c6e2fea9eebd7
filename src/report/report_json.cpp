#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "datastage/report/report.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional{in.get<T>()};
  }
};

namespace datastage {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Samples, seconds, tx_bytes, rx_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NicReport, name, fabric, nodes, tx_bytes, rx_bytes, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Waits, read, transfer, write)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, nics, cpus, numa, distance, settings, kept, notes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartRates, storage, nic, disk, cpu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeReport, host, cpu_seconds, peak_memory_bytes, source_bytes,
                                   written_bytes, share_files, share_bytes, waits, rates, nics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Strain, source_block_rate, seconds, source_seconds, disk_seconds,
                                   off_cpu_seconds, may_nic_limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BindingReport, hosts, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Phase, name, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FailedHost, host, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlowNode, host, cause, slowdown, rate, typical_rate)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, format, version, action, sources, destination, options, date,
                                   job_id, backend, exit, error, failed_hosts, complete, node_count, lanes,
                                   files, bytes, moved_bytes, seconds, cpu_seconds, phases, bottleneck,
                                   slowest_node, slow_nodes, advice, nics, bindings, nodes)

namespace {

void add_what_older_reports_lack(nlohmann::json& report) {
  const nlohmann::json blank = Report{};
  for (const char* field :
       {"sources", "destination", "options", "date", "job_id", "failed_hosts", "slow_nodes", "advice"}) {
    report.emplace(field, blank.at(field));
  }
  for (auto& node : report.at("nodes")) {
    node.emplace("share_files", report.at("files"));
    node.emplace("share_bytes", report.at("bytes"));
    node.emplace("rates", PartRates{});
  }
}

}  // namespace

std::string report_json(const Report& report) {
  return nlohmann::json(report).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

Report read_report(const std::string& path) {
  const auto not_a_report = [&](std::string_view why) {
    return Error{Exit::usage,
                 fmt::format("{} is not a report by datastage --report: {}", quote(path), escaped(why))};
  };
  const std::string text = File{path, O_RDONLY, Exit::usage}.read_all();
  Report report;
  try {
    auto json = nlohmann::json::parse(text);
    if (json.at("format") != report.format || json.at("version") != report.version) {
      throw Error{Exit::usage, fmt::format("{} is not version {} of a report by datastage --report",
                                           quote(path), report.version)};
    }
    add_what_older_reports_lack(json);
    json.get_to(report);
  } catch (const nlohmann::json::exception& error) {
    throw not_a_report(error.what());
  }
  for (const NicReport& nic : report.nics) {
    if (!nic.samples.has_equal_lengths()) throw not_a_report("a NIC's samples differ in length");
  }
  return report;
}

std::string encode_node_report(const NodeReport& node) {
  nlohmann::json json = node;
  json["ranks"] = node.ranks;
  json["strain"] = node.strain;
  return json.dump();
}

NodeReport decode_node_report(std::string_view bytes) {
  const auto json = nlohmann::json::parse(bytes);
  auto node = json.get<NodeReport>();
  json.at("ranks").get_to(node.ranks);
  json.at("strain").get_to(node.strain);
  return node;
}

}  // namespace datastage
