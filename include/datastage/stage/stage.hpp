#pragma once

#include "datastage/engine/pipeline.hpp"
#include "datastage/stage/file_io.hpp"

namespace datastage {

/// What a run did. It is filled in as the run goes, so it also describes one that failed.
struct RunStats {
  // The same on every rank:
  std::string backend = "mpi";  ///< The transport that was chosen.
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t moved_bytes = 0;  ///< Needed by some node.
  // This rank's:
  Volume volume;
  Waits waits;
};

/// Collective over the world. Returns once every node holds a complete, checked copy.
void stage(Job& job, const Options& options, const Binding& binding, RunStats& stats);

/// Collective over the world. Prints what stage() would leave on rank 0's node, and what it would move and
/// remove. It ends the job wherever stage() would refuse.
void dry_run(Job& job, const Options& options, RunStats& stats);

/// Collective over the world. Prints the line that `line_for` gives each entry of the first node's lanes.
void print_entries(Job& job, const Manifest& entries,
                   const std::function<std::string(std::uint32_t)>& line_for);

}  // namespace datastage
