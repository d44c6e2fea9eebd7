#include "datastage/source/connect.hpp"

#include <filesystem>

#include "datastage/source/posix.hpp"

namespace datastage {

Location locate(const std::string& operand) { return {"", std::filesystem::absolute(operand)}; }

std::unique_ptr<Source> connect(const std::string& /*prefix*/) { return posix_source(); }

std::unique_ptr<Source> join(const std::string& /*prefix*/, const std::string& /*ticket*/) {
  return posix_source();
}

}  // namespace datastage
