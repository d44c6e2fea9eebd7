#include "datastage/source/connect.hpp"

#include <filesystem>

#include "datastage/source/daos/source.hpp"
#include "datastage/source/posix.hpp"

namespace datastage {

Location locate(const std::string& operand) {
  if (!is_daos_uri(operand)) return {"", std::filesystem::absolute(operand)};
  const DaosUri uri = parse_daos_uri(operand);
  return {uri.prefix(), uri.path};
}

std::unique_ptr<Source> connect(const std::string& prefix) {
  return is_daos_uri(prefix) ? connect_daos(parse_daos_uri(prefix)) : posix_source();
}

std::unique_ptr<Source> join(const std::string& prefix, const std::string& ticket) {
  return is_daos_uri(prefix) ? join_daos(parse_daos_uri(prefix), ticket) : posix_source();
}

}  // namespace datastage
