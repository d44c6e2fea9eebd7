#pragma once

#include <string>

namespace datastage {

/// The directory that one comparison makes within SCRATCH on each node, and all that it deletes there.
///
/// The launcher starts several ranks on a node, which do not know of each other. They all make the same
/// calls, and the file system picks the one that acts. Failures throw.
class ScratchDirectory {
 public:
  /// `token` is a word of letters and digits that no other comparison has.
  ScratchDirectory(const std::string& scratch, const std::string& token);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Where run number `run` puts its copy.
  [[nodiscard]] std::string copy_of(const std::string& run) const;

  /// Deletes the copies of earlier runs. True for the one rank of the node that did so.
  [[nodiscard]] bool make_room_for(const std::string& run) const;
  /// True for the first rank of the node to ask.
  [[nodiscard]] bool is_first_to_start(const std::string& run) const;
  void remove() const;

 private:
  std::string path_;
};

/// Drops the files at or below `path` from this node's page cache, which takes no privilege.
void evict_from_cache(const std::string& path);

}  // namespace datastage
