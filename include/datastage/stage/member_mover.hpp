#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "datastage/engine/engine.hpp"
#include "datastage/stage/store.hpp"
#include "datastage/unpack/unpacked_files.hpp"

namespace datastage {

/// The Mover's part for --unpack: it gets members out of their archives, and into the Store's account.
/// The methods that take a store are collective over the world.
class MemberMover {
 public:
  MemberMover(Engine& engine, Exchange& exchange, Archives& archives, PartialTree& partial)
      : engine_{engine}, job_{engine.job()}, exchange_{exchange}, archives_{archives}, partial_{partial} {}

  /// For the stream that lists the members, before anything is known of what this node has.
  [[nodiscard]] UnpackedFiles& unpack_everything();

  /// Keeps the unpacked files that this node lacks, and removes the others.
  void hand_over(Store& store);

  /// Reads the archives again that hold blocks which some node lacks and none can forward. Returns whether
  /// there were any.
  bool unpack_unforwardable(Store& store, const Demand& demand);

  /// Whether the entry's file in the partial tree has come from an archive.
  [[nodiscard]] bool has_made(std::uint32_t entry) const {
    return entry < has_made_.size() && has_made_[entry];
  }

  /// From now on, other entries may have a file in the partial tree too.
  void note_entries_created() { are_entries_created_ = true; }

 private:
  struct Move {
    std::string from;
    std::uint32_t entry = 0;
  };
  struct Surplus {
    std::string path;
    CopyStamp stamp;
  };

  /// By entry, whether it lacks a block on any lane.
  [[nodiscard]] std::vector<std::atomic<std::uint8_t>> find_lacking(const Store& store) const;
  void settle_paths(const Store& store, const std::vector<Surplus>& surplus, const std::vector<Move>& moves);

  Engine& engine_;
  Job& job_;
  Exchange& exchange_;
  Archives& archives_;
  PartialTree& partial_;
  std::optional<UnpackedFiles> files_;  ///< From a stream until its hand-over.
  std::vector<bool> has_made_;
  bool are_entries_created_ = false;
};

}  // namespace datastage
