#pragma once

#include <optional>
#include <string>
#include <vector>

namespace datastage {

/// An environment variable that is set and not empty.
[[nodiscard]] std::optional<std::string> environment(const char* name);

/// This host's name, or DATASTAGE_NODE_NAME, which simulates several nodes on one host.
[[nodiscard]] std::string node_name();

/// Environment variables that are set only while it lives, and only where the user has not set them.
class EnvironmentDefaults {
 public:
  EnvironmentDefaults() = default;
  EnvironmentDefaults(const EnvironmentDefaults&) = delete;
  ~EnvironmentDefaults();

  void offer(const char* name, const char* value);

 private:
  std::vector<const char*> set_;
};

}  // namespace datastage
