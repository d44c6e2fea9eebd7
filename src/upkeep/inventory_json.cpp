#include <nlohmann/json.hpp>

#include "datastage/upkeep/inventory.hpp"

namespace datastage {

std::string inventory_json(const Inventory& inventory) {
  nlohmann::json copies = nlohmann::json::array();
  for (const ListedCopy& copy : inventory.copies) {
    copies.push_back({{"path", copy.path},
                      {"sources", copy.sources.first},
                      {"source_count", copy.sources.count},
                      {"split", copy.sources.is_share},
                      {"files", copy.files},
                      {"bytes", copy.bytes},
                      {"last_use", copy.last_use_seconds},
                      {"state", name_of(copy.condition)},
                      {"whole", copy.condition == Condition::whole},
                      {"in_use", !copy.users.empty()},
                      {"used_by", copy.users},
                      {"nodes", copy.hosts}});
  }
  const nlohmann::json json{{"format", inventory_format},         {"version", 1},
                            {"directory", inventory.directory},   {"nodes", inventory.hosts},
                            {"free_bytes", inventory.free_bytes}, {"copies", copies}};
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace datastage
