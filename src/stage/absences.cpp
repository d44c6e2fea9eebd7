#include <fmt/core.h>

#include <map>
#include <variant>

#include "datastage/job/questions.hpp"
#include "datastage/stage/leftovers.hpp"

namespace datastage {
namespace {

/// Relates rows to the operands of this run.
class Origins {
 public:
  explicit Origins(const Workload& workload)
      : catalog_{workload.catalog}, operands_{workload.dataset.operands} {
    for (std::uint32_t index = 0; index < operands_.size(); ++index) {
      by_place_.emplace(operands_[index].staged, index);
    }
  }

  /// The operand that the leftover came from, or else why it is absent.
  [[nodiscard]] std::variant<std::uint32_t, Absence> trace(const Leftover& leftover) const {
    const std::string_view path = leftover.path;
    Absence absence = Absence::merged;
    for (const std::string_view place : {path.substr(0, path.find('/', 1)), std::string_view{}}) {
      for (auto [at, end] = by_place_.equal_range(place); at != end; ++at) {
        if (catalog_.is_origin(leftover.row.origin, at->second)) return at->second;
        const bool is_merged = leftover.row.has(Row::merged) || operands_[at->second].is_merged();
        absence = is_merged ? Absence::merged : Absence::other_source;
      }
    }
    return absence;
  }

 private:
  const Catalog& catalog_;
  const std::vector<Operand>& operands_;
  std::multimap<std::string_view, std::uint32_t> by_place_;
};

/// Whether the source has an entry that the walk did not yield. Throws Error if no filter explains that.
bool is_in_source(Source& source, const TreeMap& map, const WalkPath& spot) {
  const std::string path = map.real_path(spot);
  std::optional<Status> status;
  try {
    status = source.status_if_present(path);
  } catch (const Error&) {
    if (map.reaches(spot, true)) throw;
    return true;  // It may be left out because it cannot be read.
  }
  if (!status || status->kind == Kind::special) return false;
  if (status->kind == Kind::link || !map.reaches(spot, status->kind == Kind::directory)) return true;
  throw Error{Exit::source,
              fmt::format("{} is here, but was missing when its directory was listed; the source "
                          "is changing, or differs between nodes",
                          quote(source.prefix() + path))};
}

WalkPath unpack_spot(std::string_view question) {
  WalkPath spot;
  Unpacker{question}(spot.operand, spot.staged);
  return spot;
}

}  // namespace

void find_absences(Job& job, const Workload& workload, Removal removal, std::vector<Leftover>& leftovers) {
  const Cluster& cluster = job.cluster();
  const Origins origins{workload};
  const bool may_remove = fate_of(Absence::dropped, removal, cluster.nodes()) == Fate::remove;
  Questions questions{*cluster.lane_comm};
  for (Leftover& leftover : leftovers) {
    const auto origin = origins.trace(leftover);
    const auto* operand = std::get_if<std::uint32_t>(&origin);
    leftover.absence = operand != nullptr ? Absence::dropped : std::get<Absence>(origin);
    if (operand != nullptr && may_remove && !leftover.is_in_the_way) {
      questions.add(packed(*operand, leftover.path));
    }
  }

  // Most nodes have the same leftovers, and one of those asks for all.
  const std::vector<std::string> digests = cluster.lane_comm->all_gather(packed(questions.digest()));
  const auto node = static_cast<std::uint64_t>(cluster.lane_comm->rank());
  if (std::ranges::find(digests, digests[node]) != digests.begin() + cluster.lane_comm->rank())
    questions.clear();

  const TreeMap map{workload.dataset.operands, *workload.catalog.selection};
  const auto look_up = [&](std::uint64_t number, std::string_view question) {
    const bool is_asked = number % digests.size() == node || (number + 1) % digests.size() == node;
    return is_asked && is_in_source(*workload.dataset.source, map, unpack_spot(question));
  };
  questions.ask(job, look_up, [&](std::string_view question, bool is_there) {
    if (!is_there) return;
    const std::string path = unpack_spot(question).staged;
    const auto leftover = std::ranges::lower_bound(leftovers, path, {}, &Leftover::path);
    if (leftover != leftovers.end() && leftover->path == path && leftover->absence == Absence::dropped) {
      leftover->absence = Absence::left_out;
    }
  });
}

}  // namespace datastage
