#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "datastage/cache/cache.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/sink/room.hpp"
#include "datastage/unpack/archives.hpp"

namespace datastage {

class Engine;

/// Where a member's content has been written in the partial tree.
struct UnpackedFile {
  std::string aside;  ///< Its path there, unless that is the member's own.
  CopyStamp stamp;
  std::uint16_t mode = 0;
  bool is_written = false;
  bool is_sealed = false;
};

/// The files that one lane writes into the partial tree while archives stream. Threads may share it, each
/// with files of its own.
///
/// Which member of which archive will hold a path is not known until all have been read. So a file goes to
/// its own path if that is free, and is otherwise set aside. Only regular files are made, so no link can lead
/// a write out of the tree.
class UnpackedFiles {
 public:
  /// With `wanted`, only files whose version has one of those states are written.
  UnpackedFiles(Engine& engine, PartialTree& partial, Archives& archives,
                std::optional<std::unordered_set<Digest>> wanted);

  [[nodiscard]] PartialTree& partial() const { return partial_; }
  [[nodiscard]] const std::optional<std::unordered_set<Digest>>& wanted() const { return wanted_; }

  /// The reference stays valid.
  [[nodiscard]] UnpackedFile& add(const Archive& archive, std::uint32_t number);
  /// Null if it has not been written.
  [[nodiscard]] const UnpackedFile* find(const Archive& archive, std::uint32_t number) const;

  /// Has the file go elsewhere than to its own path.
  void choose_path_aside(UnpackedFile& file);

  /// Writes a small file.
  void write_whole(const Entry& entry, std::span<const std::byte> content, UnpackedFile& file);
  /// Makes a large file, for write_part().
  void create(const Entry& entry, UnpackedFile& file);
  void write_part(const Entry& entry, std::span<const std::byte> content, std::uint64_t offset,
                  const UnpackedFile& file) const;

  /// Whether that much more would fit at once.
  [[nodiscard]] bool has_room(Room needed) const;
  /// Returns false if there may be room only once --delete or --evict has removed a copy. Otherwise throws
  /// Error unless that much more fits, or can be made to.
  [[nodiscard]] bool make_room(Room needed) const;

  /// Once the archive has been read. Sets aside the files that have lost their paths, or have gained others.
  void set_aside_unsettled(const Archive& archive);

  /// Removes the files that are still aside.
  void remove_aside() const;

 private:
  /// Runs `make` on the entry at its own path or, if that is taken, aside.
  void make_somewhere(const Entry& entry, UnpackedFile& file,
                      const std::function<Status(const Entry&)>& make);

  const Workspace& workspace_;
  Cache& cache_;
  PartialTree& partial_;
  std::optional<std::unordered_set<Digest>> wanted_;
  bool deletes_;  ///< --delete
  std::string aside_directory_;
  std::atomic<std::uint64_t> files_aside_{0};
  std::map<std::uint32_t, std::deque<UnpackedFile>> by_archive_;  ///< Then by member. Its keys never change.
};

}  // namespace datastage
