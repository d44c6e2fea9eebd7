#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/cli/arguments.hpp"
#include "datastage/topology/planner.hpp"

namespace datastage {

/// What --cpu or --mem asks for.
struct BindMode {
  bool enabled = true;
  std::optional<std::string> site_file;
};

struct BindpcieOptions {
  std::optional<std::string> answer;  ///< To --help or --version; then nothing else is set.
  BindMode cpu;
  BindMode mem;
  CpuShare share = CpuShare::node;
  bool single_nic = false;
  std::optional<std::string> nics;
  std::optional<Near> near;
  std::optional<int> ranks;
  std::optional<std::string> topology;
  bool plan = false;
  bool json = false;
  bool verbose = false;
  std::vector<std::string> command;
};

[[nodiscard]] const Program& bindpcie_program();
[[nodiscard]] BindpcieOptions parse_bindpcie_options(const std::vector<std::string>& argv);

}  // namespace datastage
