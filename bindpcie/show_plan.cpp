#include "show_plan.hpp"

#include <nlohmann/json.hpp>

#include "datastage/sys/table.hpp"

namespace datastage {

std::string plan_table(const Machine& machine, const std::vector<RankBinding>& plan, Near near) {
  std::vector<TableRow> rows{
      {"RANK", "NICS", "FABRIC", "NUMA", "CPUS", "GPU", near == Near::gpu ? "NIC TO GPU" : "NIC TO CPUS"}};
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    const auto& [ports, cpus, numa, gpu] = plan[rank];
    const std::string fabric{ports.empty() ? "-" : name_of(ports.front().fabric)};
    const Locality from = near == Near::gpu && gpu ? gpu->locality : machine.locality_of(cpus);
    const std::string distance{name_of(farthest_port(from, ports))};
    rows.push_back({std::to_string(rank), format_list(port_names(ports)), fabric, format_ids(numa),
                    format_ids(cpus), gpu ? gpu->bus_id : "-", distance});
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
