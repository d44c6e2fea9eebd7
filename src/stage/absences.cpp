// How leftovers relate to this run's operands and filters. Only a node's leader holds all of those.

#include <fmt/core.h>

#include <set>
#include <utility>

#include "datastage/job/questions.hpp"
#include "datastage/stage/leftovers.hpp"
#include "datastage/walk/tree_map.hpp"

namespace datastage {
namespace {

/// How many bytes of leftovers a lane passes to its leader at a time.
constexpr std::size_t leftover_bytes_per_turn = 256_KiB;

using LeaderAnswer = std::function<std::string(const Row& row, std::string_view path)>;

/// Collective over the world. Has the node's leader `answer` for each leftover, and calls `hear` with that.
void ask_leader(Job& job, std::vector<Leftover>& leftovers, const LeaderAnswer& answer,
                const std::function<void(Leftover&, std::string_view)>& hear) {
  const Cluster& cluster = job.cluster();
  const auto answer_lane = [&](std::string_view questions) {
    std::string answers;
    for (Unpacker unpack{questions}; !unpack.empty();) {
      Row row;
      std::string_view path;
      unpack(row, path);
      pack(answers, answer(row, path));
    }
    return answers;
  };

  for (auto next = leftovers.begin(); cluster.world.any(next != leftovers.end());) {
    std::string questions;
    for (auto asked = next; asked != leftovers.end() && questions.size() < leftover_bytes_per_turn; ++asked) {
      pack(questions, asked->row, asked->path);
    }
    std::vector<std::string> by_lane = cluster.node_comm->gather(questions);
    job.step_on_leaders([&] {
      job.threads().for_each(by_lane.size(),
                             [&](std::size_t lane) { by_lane[lane] = answer_lane(by_lane[lane]); });
    });
    const std::string answers = cluster.node_comm->scatter(std::move(by_lane));
    for (Unpacker unpack{answers}; !unpack.empty(); ++next) {
      std::string_view reply;
      unpack(reply);
      hear(*next, reply);
    }
  }
}

/// What a rank needs in order to look for a leftover in the source.
struct SourcePlace {
  std::string staged;
  std::string real;
  // Whether the filters let the walk come there.
  bool reaches_directory = false;
  bool reaches_other_kinds = false;

  [[nodiscard]] std::string pack() const {
    return packed(staged, real, reaches_directory, reaches_other_kinds);
  }
  explicit SourcePlace(std::string_view bytes) {
    Unpacker{bytes}(staged, real, reaches_directory, reaches_other_kinds);
  }
  SourcePlace(const TreeMap& map, const Operand& operand, std::string_view path)
      : staged{path},
        real{extended(operand.real, operand.within(path))},
        reaches_directory{map.reaches(operand, path, true)},
        reaches_other_kinds{map.reaches(operand, path, false)} {}
};

struct Provenance {
  Absence absence =
      Absence::merged;  ///< If it came from an operand, `dropped` until the source shows otherwise.
  std::optional<Operand> operand;
};

/// On a leader. A leftover can come from an operand that has its first name, or from one that is the root.
Provenance trace(const Dataset& dataset, const Row& row, std::string_view path) {
  Provenance provenance;
  const auto is_origin = [&](const Operand& operand) {
    const bool is_merged = row.has(Row::merged) || operand.is_merged();
    provenance.absence = is_merged ? Absence::merged : Absence::other_source;
    return dataset.is_origin(row.origin, operand);
  };
  const std::string_view first_name = path.substr(0, path.find('/', 1));
  for (const std::string_view staged : {first_name, std::string_view{}}) {
    if (auto operand = dataset.operands.find_staged(staged, is_origin)) {
      return {Absence::dropped, std::move(operand)};
    }
  }
  return provenance;
}

/// Whether the source has an entry that the walk did not yield. Throws Error if no filter explains that.
bool is_in_source(const Dataset& dataset, const SourcePlace& place) {
  if (dataset.holds_archives) return !place.reaches_directory || !place.reaches_other_kinds;
  Source& source = *dataset.source;
  std::optional<Status> status;
  try {
    status = source.status_if_present(place.real);
  } catch (const Error&) {
    if (place.reaches_directory) throw;
    return true;  // It may be left out because it cannot be read.
  }
  if (!status || status->kind == Kind::special) return false;
  const bool is_reached =
      status->kind == Kind::directory ? place.reaches_directory : place.reaches_other_kinds;
  if (status->kind == Kind::link || !is_reached) return true;
  throw Error{Exit::source,
              fmt::format("{} is here, but was missing when its directory was listed; the source "
                          "is changing, or differs between nodes",
                          quote(source.prefix() + place.real))};
}

/// Collective over `comm`. Whether no lower rank passes the same digest.
bool is_first_with(Comm& comm, Digest digest) {
  if (comm.is_same_everywhere(digest)) return comm.is_root();
  std::set<std::string> known;
  std::vector<std::string> verdicts;
  for (const std::string& other : comm.gather(packed(digest))) {
    const bool is_first = known.insert(other).second;
    verdicts.emplace_back(is_first ? "first" : "");
  }
  return !comm.scatter(std::move(verdicts)).empty();
}

}  // namespace

void Leftovers::spare_sources() {
  if (!workload_.dataset.source->is_mounted()) return;
  const OperandTable& operands = workload_.dataset.operands;
  const std::string& root = workload_.workspace.target().path;
  const auto is_in_an_operand = [&](const Row& /*row*/, std::string_view path) {
    if (!workload_.dataset.is_mounted_here()) return packed(false);
    while (!operands.find_real(extended(root, path))) {
      if (path.empty()) return packed(false);
      path = parent_of(path);
    }
    return packed(true);
  };
  ask_leader(job_, leftovers_, is_in_an_operand,
             [](Leftover& leftover, std::string_view reply) { Unpacker{reply}(leftover.is_gone); });
  std::erase_if(leftovers_, std::mem_fn(&Leftover::is_gone));
}

void find_absences(Job& job, const Workload& workload, Removal removal, std::vector<Leftover>& leftovers) {
  const Dataset& dataset = workload.dataset;
  Comm& lane = *job.cluster().lane_comm;
  const bool may_remove = fate_of(Absence::dropped, removal, job.launched_nodes()) == Fate::remove;
  const TreeMap map{dataset.operands, dataset.selection};
  Questions questions{lane};

  const auto explain = [&](const Row& row, std::string_view path) {
    const auto [absence, operand] = trace(dataset, row, path);
    return packed(absence, operand && may_remove ? SourcePlace{map, *operand, path}.pack() : "");
  };
  ask_leader(job, leftovers, explain, [&](Leftover& leftover, std::string_view reply) {
    if (leftover.absence == Absence::dealt_away) return;
    std::string_view place;
    Unpacker{reply}(leftover.absence, place);
    if (!place.empty() && !leftover.is_in_the_way) questions.add(place);
  });
  // Most nodes have the same leftovers, and one of those asks for all.
  if (!is_first_with(lane, questions.digest())) questions.clear();

  const auto look_up = [&](std::uint64_t number, std::string_view place) {
    const auto is_own_turn = [&](std::uint64_t turn) {
      return std::cmp_equal(turn % std::min(job.cluster().nodes_with_source, lane.size()), lane.rank());
    };
    return (is_own_turn(number) || is_own_turn(number + 1)) && is_in_source(dataset, SourcePlace{place});
  };
  questions.ask(job, look_up, [&](std::string_view place, bool is_there) {
    if (!is_there) return;
    const std::string path = SourcePlace{place}.staged;
    const auto leftover = std::ranges::lower_bound(leftovers, path, {}, &Leftover::path);
    if (leftover != leftovers.end() && leftover->path == path && leftover->absence == Absence::dropped) {
      leftover->absence = Absence::left_out;
    }
  });
}

}  // namespace datastage
