#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "datastage/engine/pipeline_stats.hpp"
#include "datastage/rules/leftovers.hpp"

namespace datastage {

/// The bytes that one rank has read and written.
struct ByteCounts {
  std::atomic<std::uint64_t> from_source{0};
  std::atomic<std::uint64_t> forwarded{0};
  std::atomic<std::uint64_t> written{0};
};

/// What a run did. It is filled in as the run goes, so it also describes one that failed.
struct RunStats {
  // The same on every rank:
  std::string backend = "mpi";  ///< The transport that was chosen.
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t moved_bytes = 0;  ///< Needed by some node.

  // This rank's:
  FileCount own_files;  ///< Of its lane, those that its node is to hold.
  ByteCounts counts;
  PipelineStats pipeline;
};

}  // namespace datastage
