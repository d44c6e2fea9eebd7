#include "datastage/sys/environment.hpp"

#include <sys/utsname.h>

#include <cstdlib>

namespace datastage {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string node_name() {
  utsname system{};
  uname(&system);
  return environment("DATASTAGE_NODE_NAME").value_or(system.nodename);
}

EnvironmentDefaults::~EnvironmentDefaults() {
  for (const char* name : set_) unsetenv(name);
}

void EnvironmentDefaults::offer(const char* name, const char* value) {
  if (std::getenv(name) != nullptr) return;
  setenv(name, value, 0);
  set_.push_back(name);
}

}  // namespace datastage
