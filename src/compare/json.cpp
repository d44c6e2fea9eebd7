#include "datastage/compare/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// An error that datastage printed, as one line that is safe to print whoever wrote the file.
std::string reported_error(const std::string& message) {
  std::string line;
  for (std::string_view part : split(message, "\n")) {
    if (part.starts_with("datastage: ")) part.remove_prefix(part.find(' '));
    line += fmt::format("{}{}", line.empty() ? "" : "; ", trimmed(part));
  }
  return escaped(line);
}

NicTraffic reported_nic(const nlohmann::json& nic) {
  NicTraffic traffic{.name = nic.at("name")};
  const double nodes = std::max(nic.at("nodes").get<double>(), 1.0);
  if (!nic.at("rx_bytes").is_null()) traffic.bytes = nic.at("rx_bytes").get<double>() / nodes;

  const nlohmann::json& samples = nic.at("samples");
  double time = 0;
  double total = 0;
  for (std::size_t at = 0; at < samples.at("seconds").size(); ++at) {
    const double now = samples.at("seconds").at(at);
    if (now <= time) continue;
    const double so_far = samples.at("rx_bytes").at(at).get<double>() / nodes;
    traffic.timeline.push_back({now, std::max(so_far - total, 0.0) / (now - time)});
    time = now;
    total = so_far;
  }
  return traffic;
}

Measurement reported_run(const nlohmann::json& report) {
  Measurement run{.backend = report.at("backend"),
                  .error = reported_error(report.at("error")),
                  .nodes = report.at("node_count"),
                  .bytes = report.at("moved_bytes"),
                  .seconds = report.at("seconds")};
  if (report.at("exit").is_null()) run.error = "the run did not end";
  run.cpu_seconds = report.at("cpu_seconds").get<double>() / std::max(static_cast<double>(run.nodes), 1.0);
  for (const auto& phase : report.at("phases")) run.phases.push_back({phase.at("name"), phase.at("seconds")});
  for (const auto& nic : report.at("nics")) run.nics.push_back(reported_nic(nic));

  // The transports alone are to be compared, without the time that they take to start.
  const auto move = std::ranges::find(run.phases, "move", &Phase::name);
  if (report.at("action") == "network-only" && move != run.phases.end()) run.seconds = move->seconds;
  return run;
}

nlohmann::json measurement_json(const Measurement& run) {
  nlohmann::json out{{"backend", run.backend},
                     {"nodes", run.nodes},
                     {"bytes", run.bytes},
                     {"seconds", run.seconds},
                     {"rate", run.rate()},
                     {"cpu_seconds", run.cpu_seconds},
                     {"phases", nlohmann::json::array()},
                     {"nics", nlohmann::json::array()}};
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

Measurement read_report(const std::string& path) try {
  const auto report = nlohmann::json::parse(File{path, O_RDONLY, Exit::usage}.read_all());
  if (report.at("format") != "datastage-report" || report.at("version") != 1) {
    throw Error{Exit::usage, quote(path) + " is not version 1 of a report by datastage --report"};
  }
  return reported_run(report);
} catch (const nlohmann::json::exception& error) {
  throw Error{Exit::usage, fmt::format("{} is not a report by datastage --report: {}", quote(path),
                                       escaped(error.what()))};
}

std::string comparison_json(const Comparison& comparison) {
  nlohmann::json out{{"format", "datastage-comparison"}, {"version", 1}, {"subject", comparison.subject}};
  if (const auto& verdict = comparison.verdict) {
    out["verdict"] = {{"choice", verdict->choice}, {"text", verdict->text}};
  }
  for (const Variant& variant : comparison.variants) {
    out["variants"].push_back(variant_json(comparison, variant));
  }
  return out.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace datastage
