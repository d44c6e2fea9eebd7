#include "datastage/traffic/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "datastage/sys/figures.hpp"
#include "datastage/sys/host_lines.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// A job of more ranks shows only the exceptions, and no more than this many.
constexpr std::size_t most_rows_shown = 64;
constexpr std::size_t most_findings_shown = 20;

using NicSet = std::set<std::string_view>;

NicSet nics_in(std::string_view list) {
  const auto names = split(list, ",");
  return {names.begin(), names.end()};
}

std::string gigabytes(double rate) { return fmt::format("{:.3g}", rate / 1e9); }

/// Identical findings about one lane of many nodes make one line.
struct RankFindings {
  void add(const RankCheck& check, const std::string& text) {
    ranks.insert(check.rank);
    const std::string finding = fmt::format("(lane {}): {}", check.lane.value(), text);
    lines.add(finding, check.host,
              fmt::format("{} rank {} {}", escaped(check.host), check.rank.value(), finding));
  }

  std::set<WorldRank> ranks;
  HostLines lines{most_findings_shown, "more on "};
};

/// `load` is how many of the node's ranks each NIC carried.
void find_misrouting(const RankCheck& check, const std::map<std::string_view, int>& load,
                     RankFindings& faults) {
  const NicSet moved = nics_in(check.moved);
  const auto idle_among = [&](std::string_view list) {
    std::vector<std::string> idle;
    for (const std::string_view nic : nics_in(list)) {
      if (!load.contains(nic)) idle.emplace_back(nic);
    }
    return idle;
  };
  const auto fault = [&](const std::string& what, std::string_view cause) {
    faults.add(check, fmt::format("{}. Likely cause: {}", what, cause));
  };
  const auto crowded = std::ranges::find_if(moved, [&](std::string_view nic) { return load.at(nic) > 1; });
  if (moved.empty()) {
    fault("its traffic took no NIC", "shared memory or loopback, as between simulated nodes");
  } else if (!std::ranges::includes(nics_in(check.planned), moved)) {
    fault(fmt::format("its traffic took {}, not {}", check.moved, check.planned), check.suspect);
  } else if (const auto idle = idle_among(check.good); crowded != moved.end() && !idle.empty()) {
    fault(
        fmt::format("{} ranks crowd {}, with nothing on {}", load.at(*crowded), *crowded, format_list(idle)),
        check.suspect);
  } else if (const auto unused = idle_among(check.planned); !unused.empty()) {
    fault(fmt::format("it leaves {} idle", format_list(unused)),
          "this MPI does not spread one rank over so many NICs; start a rank for each");
  }
}

std::string checks_table(const std::vector<RankCheck>& checks, const std::set<WorldRank>& exceptions) {
  std::vector<TableRow> rows{
      {"HOST", "RANK", "PLANNED", "MOVED", "DISTANCE", "TO CPUS", "ALONE GB/s", "TOGETHER GB/s"}};
  for (const RankCheck& check : checks) {
    if (checks.size() > most_rows_shown &&
        (!exceptions.contains(check.rank) || rows.size() > most_findings_shown)) {
      continue;
    }
    std::string moved = check.moved.empty() ? "none" : check.moved;
    if (!check.unread.empty()) moved = "unavailable";
    rows.push_back({escaped(check.host), std::to_string(check.rank.value()),
                    check.planned.empty() ? "-" : check.planned, moved, check.apart,
                    std::string{name_of(check.from_cpus)}, gigabytes(check.alone_rate),
                    gigabytes(check.together_rate)});
  }
  return rows.size() > 1 ? format_table(rows) : "";
}

}  // namespace

std::vector<std::size_t> slow_ranks(const std::vector<RankCheck>& checks) {
  // A rank with fewer NICs than its peers is slower by right, and one with more may be held back by its CPU.
  std::vector<double> rates;
  std::vector<double> rates_per_nic;
  for (const RankCheck& check : checks) {
    rates.push_back(check.best_rate);
    rates_per_nic.push_back(check.best_rate /
                            std::max(1.0, static_cast<double>(nics_in(check.moved).size())));
  }
  const double usual = upper_median(rates);
  const double usual_per_nic = upper_median(rates_per_nic);
  std::vector<std::size_t> slow;
  for (std::size_t at = 0; at < checks.size(); ++at) {
    if (rates[at] < usual / 2 && rates_per_nic[at] < usual_per_nic / 2) slow.push_back(at);
  }
  return slow;
}

BindingVerdict judge_binding(const std::vector<RankCheck>& checks) {
  std::map<NodeId, std::map<std::string_view, int>> load_by_node;
  std::vector<double> rates;
  for (const RankCheck& check : checks) {
    auto& load = load_by_node[check.node];
    for (const std::string_view nic : nics_in(check.moved)) ++load[nic];
    for (const std::string_view nic : nics_in(check.unread)) {
      load.try_emplace(nic, 0);  // Not known to be idle.
    }
    rates.push_back(check.together_rate);
  }
  RankFindings faults;
  RankFindings doubts;
  for (const RankCheck& check : checks) {
    if (check.unread.empty()) find_misrouting(check, load_by_node[check.node], faults);
    if (!check.unread.empty()) {
      doubts.add(check, fmt::format("the counters of {} are unavailable", check.unread));
    }
  }
  for (const std::size_t at : slow_ranks(checks)) {
    const RankCheck& check = checks[at];
    faults.add(check,
               fmt::format("{} is far slower than its peers, at {} GB/s. Likely cause: a degraded cable, "
                           "switch port or PCIe slot, or other traffic{}",
                           check.moved.empty() ? check.planned : check.moved, gigabytes(check.best_rate),
                           load_by_node.size() == 2 ? ", at either end" : ""));
  }

  std::set<WorldRank> exceptions = faults.ranks;
  exceptions.insert(doubts.ranks.begin(), doubts.ranks.end());
  const std::string text = checks_table(checks, exceptions) + faults.lines.text() + doubts.lines.text();
  const std::string scope = fmt::format("{} ranks on {} nodes", checks.size(), load_by_node.size());
  if (!faults.ranks.empty()) {
    return {Exit::differs, text + fmt::format("FAIL: {} of {}\n", faults.ranks.size(), scope)};
  }
  if (!doubts.ranks.empty()) {
    return {Exit::usage, text + fmt::format("INCONCLUSIVE: cannot tell which NIC was used by {} of {}\n",
                                            doubts.ranks.size(), scope)};
  }
  return {Exit::ok, text + fmt::format("PASS: all {} use their planned NICs; the median rank gets {} GB/s\n",
                                       scope, gigabytes(upper_median(rates)))};
}

}  // namespace datastage
