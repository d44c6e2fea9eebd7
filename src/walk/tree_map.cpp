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

std::string_view TreeMap::within_operand(const WalkPath& spot) const {
  return std::string_view{spot.staged}.substr(operand(spot).staged.size());
}

FollowedLink TreeMap::innermost(const WalkPath& spot) const {
  return spot.followed_links.empty() ? FollowedLink{operand(spot).staged, {}, operand(spot).real}
                                     : spot.followed_links.back();
}

std::string TreeMap::real_path(const WalkPath& spot) const {
  const auto [staged, from, real] = innermost(spot);
  if (spot.staged == staged) return real;
  return joined(real, std::string_view{spot.staged}.substr(staged.size() + 1));
}

bool TreeMap::excludes(const WalkPath& spot, bool is_directory) const {
  const std::string_view path = within_operand(spot);
  return (!path.empty() || operands_.size() > 1) && selection_.excludes(operand(spot), path, is_directory);
}

bool TreeMap::reaches(const WalkPath& spot, bool is_directory) const {
  for (WalkPath above{spot.operand, spot.staged}; !excludes(above, is_directory); is_directory = true) {
    if (within_operand(above).empty()) return selection_.leads_to_choice(within_operand(spot));
    above.staged.resize(parent_of(above.staged).size());
  }
  return false;
}

std::optional<std::string> TreeMap::staged_path(const WalkPath& from, const Resolved& target) const {
  std::vector<WalkPath> candidates;
  const auto consider = [&](std::uint32_t index, const std::string& staged, std::string_view real) {
    if (const auto rest = below(real, target.path)) {
      candidates.push_back({index, staged + std::string{*rest}});
    }
  };
  consider(from.operand, operand(from).staged, operand(from).real);
  for (const FollowedLink& followed : from.followed_links)
    consider(from.operand, followed.staged, followed.real);
  for (std::string_view above = target.path; !above.empty(); above = parent_of(above)) {
    if (const auto other = operand_at_.find(above); other != operand_at_.end()) {
      consider(other->second, operands_[other->second].staged, above);
    }
  }
  const auto found = std::ranges::find_if(candidates, [&](const WalkPath& spot) {
    return !target.status || reaches(spot, target.status->kind == Kind::directory);
  });
  return found == candidates.end() ? std::nullopt : std::optional{found->staged};
}

}  // namespace datastage
