#include "datastage/compare/json.hpp"

#include <nlohmann/json.hpp>

namespace datastage {
namespace {

nlohmann::json measurement_json(const Measurement& run) {
  nlohmann::json out{{"backend", run.backend},
                     {"nodes", run.nodes},
                     {"bytes", run.bytes},
                     {"seconds", run.seconds},
                     {"rate", run.rate()},
                     {"cpu_seconds", run.cpu_seconds},
                     {"phases", nlohmann::json::array()},
                     {"nics", nlohmann::json::array()}};
  if (run.report)
    out.update({{"bottleneck", run.report->bottleneck}, {"slowest_node", run.report->slowest_node}});
  for (const Phase& phase : run.phases) {
    out["phases"].push_back({{"name", phase.name}, {"seconds", phase.seconds}});
  }
  for (const NicTraffic& nic : run.nics) {
    out["nics"].push_back(
        {{"name", nic.name}, {"rx_bytes", nic.bytes ? nlohmann::json(*nic.bytes) : nlohmann::json()}});
  }
  return out;
}

nlohmann::json variant_json(const Comparison& comparison, const Variant& variant) {
  nlohmann::json out{{"name", variant.name},
                     {"options", variant.options},
                     {"state", name_of(variant.state)},
                     {"reason", variant.reason},
                     {"runs", nlohmann::json::array()}};
  for (const Measurement& run : variant.runs) out["runs"].push_back(measurement_json(run));
  if (variant.has_figures()) {
    out.update({{"median_rate", variant.median_rate()},
                {"spread", variant.spread()},
                {"ratio", comparison.ratio(variant)}});
  }
  return out;
}

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  nlohmann::json out{{"format", "datastage-comparison"}, {"version", 1}, {"subject", comparison.subject}};
  out["findings"] = comparison.findings;
  if (const auto& verdict = comparison.verdict) {
    out["verdict"] = {{"choice", verdict->choice}, {"text", verdict->text}};
  }
  for (const Variant& variant : comparison.variants) {
    out["variants"].push_back(variant_json(comparison, variant));
  }
  return out.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace datastage
