#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "datastage/archive/block_queue.hpp"
#include "datastage/engine/run_stats.hpp"
#include "datastage/unpack/probe.hpp"
#include "datastage/unpack/unpacked_files.hpp"

namespace datastage {

/// An archive as it streams.
struct Passage {
  Archive* archive = nullptr;
  Probe probe;
  std::uint64_t start = 0;  ///< The offset of the first byte to unpack, which is 0 unless a run is resumed.
  Range blocks;             ///< Those that travel.
};

/// Some of a lane's archives, which one thread on each node unpacks one after another.
struct Track {
  std::vector<Passage> passages;
  BlockQueue blocks;  ///< Of all its passages.
};

/// What the tracks of a rank share.
struct Unpacking {
  Job& job;
  const Archives& archives;
  const Workspace& workspace;
  ByteCounts& counts;
  UnpackedFiles* files;        ///< Null if the members are only listed.
  std::uint64_t memory_bytes;  ///< For the writes of one track.
};

/// Completes the contents of the track's archives, and writes their files.
void unpack_track(const Unpacking& unpacking, Track& track);

/// Runs `work`, and names the archive in what it throws about that.
void with_name_of(const Archives& archives, const Archive& archive, const std::function<void()>& work);

}  // namespace datastage
