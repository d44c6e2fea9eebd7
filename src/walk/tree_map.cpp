#include "datastage/walk/tree_map.hpp"

namespace datastage {

const std::string& WalkPath::staged_root() const {
  return followed_links.empty() ? operand->staged : followed_links.back().staged;
}

std::string WalkPath::real_path() const {
  const std::string& real_root = followed_links.empty() ? operand->real : followed_links.back().target;
  return extended(real_root, std::string_view{staged}.substr(staged_root().size()));
}

void WalkPath::pack_into(std::string& out) const {
  operand->pack_into(out);
  pack(out, staged, is_covered, ancestors, reach, followed_links.size());
  for (const FollowedLink& link : followed_links) pack(out, link.staged, link.directory, link.target);
}

void WalkPath::unpack_from(Unpacker& unpack) {
  Operand unpacked;
  unpacked.unpack_from(unpack);
  operand = std::make_shared<const Operand>(std::move(unpacked));
  std::size_t link_count = 0;
  unpack(staged, is_covered, ancestors, reach, link_count);
  followed_links.resize(link_count);
  for (FollowedLink& link : followed_links) unpack(link.staged, link.directory, link.target);
}

bool TreeMap::excludes(const Operand& operand, std::string_view staged, bool is_directory) const {
  const std::string_view path = operand.within(staged);
  if (path.empty() && operands_.size() == 1) return false;
  return selection_.excludes(operand, path, is_directory);
}

bool TreeMap::reaches(const Operand& operand, std::string_view staged, bool is_directory) const {
  if (excludes(operand, staged, is_directory)) return false;
  for (std::string_view above = staged; above.size() > operand.staged.size();) {
    above = parent_of(above);
    if (excludes(operand, above, true)) return false;
  }
  return selection_.leads_to_covered(operand.within(staged));
}

std::optional<std::string> TreeMap::staged_path(const WalkPath& from, const Resolved& target) const {
  const auto place_below = [&](const Operand& operand, const std::string& staged_root,
                               std::string_view real_root) -> std::optional<std::string> {
    const auto rest = below(real_root, target.path);
    if (!rest) return std::nullopt;
    std::string staged = staged_root + std::string{*rest};
    if (target.status && !reaches(operand, staged, target.status->kind == Kind::directory))
      return std::nullopt;
    return staged;
  };

  const Operand& own = *from.operand;
  if (auto staged = place_below(own, own.staged, own.real)) return staged;
  for (const FollowedLink& link : from.followed_links) {
    if (auto staged = place_below(own, link.staged, link.target)) return staged;
  }
  // Where operands are merged, one may overwrite what a link in another was meant to lead to.
  if (operands_.overlap()) return std::nullopt;
  for (std::string_view above = target.path; !above.empty(); above = parent_of(above)) {
    const std::optional<Operand> other = operands_.find_real(above);
    if (!other) continue;
    if (auto staged = place_below(*other, other->staged, above)) return staged;
  }
  return std::nullopt;
}

}  // namespace datastage
