#include "show_plan.hpp"

#include <nlohmann/json.hpp>

#include "datastage/sys/table.hpp"

namespace datastage {

std::string plan_table(const Machine& machine, const std::vector<RankBinding>& plan, Near near) {
  std::vector<TableRow> rows{
      {"RANK", "NICS", "FABRIC", "NUMA", "CPUS", "GPU", near == Near::gpu ? "NIC TO GPU" : "NIC TO CPUS"}};
  for (const RankBinding& rank : plan) {
    const Locality from = near == Near::gpu && rank.gpu ? rank.gpu->place : machine.place_of(rank.cpus);
    rows.push_back({std::to_string(rows.size() - 1), format_list(port_names(rank.ports)),
                    std::string{rank.ports.empty() ? "-" : name_of(rank.ports.front().fabric)},
                    format_ids(rank.numa), format_ids(rank.cpus), rank.gpu ? rank.gpu->bus_id : "-",
                    std::string{name_of(farthest_port(from, rank.ports))}});
  }
  return format_table(rows);
}

std::string plan_json(const std::vector<RankBinding>& plan) {
  using Json = nlohmann::ordered_json;
  Json ranks = Json::array();
  for (const RankBinding& rank : plan) {
    ranks.push_back({{"local_rank", ranks.size()},
                     {"nics", port_names(rank.ports)},
                     {"numa", rank.numa},
                     {"cpus", format_ids(rank.cpus)},
                     {"gpu", rank.gpu ? Json(rank.gpu->bus_id) : Json()}});
  }
  return Json{{"ranks", ranks}}.dump() + "\n";
}

}  // namespace datastage
