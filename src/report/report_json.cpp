#include <nlohmann/json.hpp>

#include "datastage/report/report.hpp"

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
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeReport, host, cpu_seconds, peak_memory_bytes, source_bytes,
                                   written_bytes, waits, nics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BindingReport, hosts, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Phase, name, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Testimony, node, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, format, version, action, backend, exit, error, complete,
                                   node_count, lanes, files, bytes, moved_bytes, seconds, cpu_seconds, phases,
                                   bottleneck, slowest_node, nics, bindings, nodes)

std::string report_json(const Report& report) {
  return nlohmann::json(report).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

std::string encode_testimony(const Testimony& testimony) { return nlohmann::json(testimony).dump(); }

Testimony decode_testimony(std::string_view bytes) { return nlohmann::json::parse(bytes).get<Testimony>(); }

}  // namespace datastage
