#pragma once

#include <array>

#include "datastage/engine/roster.hpp"
#include "datastage/job/job.hpp"
#include "datastage/rules/deal.hpp"
#include "datastage/rules/destination.hpp"
#include "datastage/rules/leftovers.hpp"
#include "datastage/rules/mode_change.hpp"
#include "datastage/topology/bind_self.hpp"
#include "datastage/transport/backend.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

enum class Action : std::uint8_t { stage, dry_run, verify, network_only, check_binding, status, remove };

/// That of its option.
[[nodiscard]] inline std::string_view name_of(Action action) {
  constexpr std::array names{"stage",         "dry-run", "verify", "network-only",
                             "check-binding", "status",  "remove"};
  return names.at(static_cast<std::size_t>(action));
}

[[nodiscard]] inline bool reads_source(Action action) {
  return action == Action::stage || action == Action::dry_run || action == Action::verify;
}

/// datastage's command line. The destination and the binding may differ from rank to rank.
struct Options {
  Action action = Action::stage;
  SourceOptions source;
  std::string destination;  ///< Also the DIR of --status and the DEST of --remove.
  Form form = Form::guess;
  bool force = false;
  bool verbose = false;
  Removal removal = Removal::by_rule;
  std::optional<ModeChange> mode;
  std::string typed_mode;
  std::optional<std::string> from;
  std::optional<SplitOptions> split;
  bool relocate = false;
  bool evict = false;
  bool holds_copy = true;  ///< Under Slurm, until the job ends.
  bool is_dry_removal = false;
  std::uint64_t read_bytes = 8_MiB;
  std::uint64_t memory_bytes = 512_MiB;
  std::uint64_t network_bytes = 0;
  std::optional<MinNodes> min_nodes;
  std::optional<std::string> good_nodes;
  std::optional<std::string> bad_nodes;
  std::optional<std::string> report;
  std::optional<std::string> status_report;  ///< Under --status, it takes the place of `report`.
  Job::Settings job;
  BindRequest bind;
  BackendRequest backend;
};

}  // namespace datastage
