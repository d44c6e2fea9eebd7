#include "datastage/walk/tree_map.hpp"

namespace datastage {

TreeMap::TreeMap(const std::vector<Operand>& operands, const Selection& selection)
    : operands_{operands}, selection_{selection} {
  // Where operands are merged, one may overwrite what a link in another was meant to lead to.
  if (operands_overlap(operands)) return;
  for (std::uint32_t index = 0; index < operands.size(); ++index) {
    operand_at_.emplace(operands[index].real, index);
  }
}

std::string_view TreeMap::within_operand(const Spot& spot) const {
  return std::string_view{spot.staged}.substr(operand(spot).staged.size());
}

Detour TreeMap::innermost(const Spot& spot) const {
  return spot.detours.empty() ? Detour{operand(spot).staged, {}, operand(spot).real} : spot.detours.back();
}

std::string TreeMap::real_path(const Spot& spot) const {
  const auto [staged, from, real] = innermost(spot);
  if (spot.staged == staged) return real;
  return joined(real, std::string_view{spot.staged}.substr(staged.size() + 1));
}

bool TreeMap::excludes(const Spot& spot, bool is_directory) const {
  const std::string_view path = within_operand(spot);
  return (!path.empty() || operands_.size() > 1) && selection_.excludes(operand(spot), path, is_directory);
}

bool TreeMap::reaches(const Spot& spot, bool is_directory) const {
  for (Spot above{spot.operand, spot.staged}; !excludes(above, is_directory); is_directory = true) {
    if (within_operand(above).empty()) return selection_.leads_to_choice(within_operand(spot));
    above.staged.resize(parent_of(above.staged).size());
  }
  return false;
}

std::optional<std::string> TreeMap::staged_path(const Spot& from, const Resolved& target) const {
  std::vector<Spot> candidates;
  const auto consider = [&](std::uint32_t index, const std::string& staged, std::string_view real) {
    if (const auto rest = below(real, target.path)) {
      candidates.push_back({index, staged + std::string{*rest}});
    }
  };
  consider(from.operand, operand(from).staged, operand(from).real);
  for (const Detour& detour : from.detours) consider(from.operand, detour.staged, detour.real);
  for (std::string_view above = target.path; !above.empty(); above = parent_of(above)) {
    if (const auto other = operand_at_.find(above); other != operand_at_.end()) {
      consider(other->second, operands_[other->second].staged, above);
    }
  }
  const auto found = std::ranges::find_if(candidates, [&](const Spot& spot) {
    return !target.status || reaches(spot, target.status->kind == Kind::directory);
  });
  return found == candidates.end() ? std::nullopt : std::optional{found->staged};
}

}  // namespace datastage
