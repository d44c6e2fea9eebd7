#include "datastage/catalog/split.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

/// Tells which entries --common names, itself or through a directory above. Sorted paths are cheap.
class CommonEntries {
 public:
  CommonEntries(const SplitOptions& options, const OperandTable& operands)
      : globs_{options.common_globs}, has_globs_{!options.common_globs.empty()}, operands_{operands} {}

  [[nodiscard]] bool contain(const Entry& entry) {
    if (!has_globs_) return false;
    const Operand operand = operands_.of(entry);
    const std::string_view path = operand.within(entry.path());
    if (globs_.excludes(operand, path, false)) return true;
    if (path.empty()) return false;
    if (directory_ != parent_of(entry.path())) {
      directory_ = parent_of(entry.path());
      is_directory_common_ = false;
      for (std::string_view above = path; !above.empty() && !is_directory_common_;) {
        above = parent_of(above);
        is_directory_common_ = globs_.excludes(operand, above, true);
      }
    }
    return is_directory_common_;
  }

 private:
  Selection globs_;
  bool has_globs_;
  const OperandTable& operands_;
  std::optional<std::string_view> directory_;
  bool is_directory_common_ = false;
};

/// What a lane tells its leader: its members, and then its links.
std::string describe_members(const SplitOptions& options, const Dataset& dataset, const Manifest& entries) {
  CommonEntries common{options, dataset.operands};
  std::vector<BundleMember> members;
  std::string links;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    const Entry& entry = entries[index];
    if (entry.kind == Kind::directory) continue;
    if (entry.kind == Kind::link) pack(links, members.size(), entry.path(), entry.detail());
    members.push_back({.path = digest_of(entry.path()),
                       .stem = digest_of(stem_of(entry.path())),
                       .link_group = entry.link_group,
                       .bytes = entries.has_content(index) ? entry.size : 0,
                       .is_common = common.contain(entry)});
  }
  return packed(as_text(std::span{members})) + links;
}

/// On a leader. Replaces the description of each lane's members by their seats. Returns the number of
/// bundles.
std::size_t deal_members(std::vector<std::string>& by_lane, int seats, std::uint64_t seed) {
  std::vector<BundleMember> members;
  std::vector<SymbolicLink> links;
  std::vector<std::size_t> first_of_lane{0};
  for (std::string& description : by_lane) {
    const std::string freed = std::exchange(description, {});
    Unpacker unpack{freed};
    std::string_view of_lane;
    unpack(of_lane);
    while (!unpack.empty()) {
      SymbolicLink& link = links.emplace_back();
      std::size_t member = 0;
      unpack(member, link.path, link.text);
      link.member = static_cast<std::uint32_t>(members.size() + member);
    }
    std::ranges::copy(values_in<BundleMember>(of_lane), std::back_inserter(members));
    first_of_lane.push_back(members.size());
  }
  const Bundles bundles = find_bundles(std::exchange(members, {}), links);
  const std::vector<int> seat_of_bundle = deal_bundles(bundles.all, seats, seed);
  for (std::size_t lane = 0; lane < by_lane.size(); ++lane) {
    for (std::size_t member = first_of_lane[lane]; member < first_of_lane[lane + 1]; ++member) {
      const std::uint32_t bundle = bundles.of_member[member];
      pack(by_lane[lane], bundle == Bundles::common ? every_seat : seat_of_bundle[bundle]);
    }
  }
  return bundles.all.size();
}

}  // namespace

std::vector<int> deal_entries(Job& job, const SplitOptions& options, const Dataset& dataset,
                              const Manifest& entries, int seats) {
  const Cluster& cluster = job.cluster();
  std::string description;
  job.step([&] { description = describe_members(options, dataset, entries); });
  std::vector<std::string> by_lane = cluster.node_comm->gather(std::exchange(description, {}));
  std::uint64_t bundles = 0;
  job.step_on_leaders([&] { bundles = deal_members(by_lane, seats, options.seed); });
  bundles = cluster.world.reduced(bundles, Reduce::max);
  if (const std::uint64_t most_seats = cluster.world.reduced(seats, Reduce::max); bundles < most_seats) {
    job.refuse(
        {Exit::usage,
         fmt::format("--split has fewer files than nodes: {} to deal among {} nodes, where files of one "
                     "stem and linked files count as one; use fewer nodes, or more --copies",
                     bundles, most_seats)});
  }
  const std::string seats_of_members = cluster.node_comm->scatter(std::move(by_lane));
  Unpacker unpack{seats_of_members};
  std::vector<int> seat_of_entry(entries.owned(), every_seat);
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (entries[index].kind != Kind::directory) unpack(seat_of_entry[index]);
  }
  return seat_of_entry;
}

}  // namespace datastage
