#include "datastage/model/operand.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace datastage {

void refuse_clashes(const std::vector<Operand>& operands) {
  std::map<std::string_view, const Operand*> by_name;
  for (const Operand& operand : operands) {
    const Operand& first = *by_name.emplace(operand.staged, &operand).first->second;
    if (first.real == operand.real || (first.kind == Kind::directory && operand.kind == Kind::directory)) {
      continue;
    }
    throw Error{Exit::usage, fmt::format("{} and {} would both become {}", quote(first.typed),
                                         quote(operand.typed), quote(name_of(operand.staged)))};
  }
}

bool operands_overlap(const std::vector<Operand>& operands) {
  std::set<std::string_view> names;
  for (const Operand& operand : operands) names.insert(operand.staged);
  return names.size() < operands.size() || (operands.size() > 1 && names.contains(""));
}

}  // namespace datastage
