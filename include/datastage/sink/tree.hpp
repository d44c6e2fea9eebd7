#pragma once

#include <optional>
#include <string>

#include "datastage/model/entry.hpp"
#include "datastage/sys/file.hpp"

// Access to a local tree that never passes through a symbolic link, whoever planted it.

namespace datastage {

/// An entry's directory and its name there.
struct Place {
  const File& directory;
  std::string name;
};

/// Finds the entries of the tree called `root` in `base`. It keeps the last directory open, so paths in
/// sorted order are cheap. For one thread.
class TreeCursor {
 public:
  TreeCursor(const File& base, std::string root) : base_{base}, root_{std::move(root)} {}

  /// Nothing if some ancestor is missing, closed or not a directory. Valid until the next call.
  [[nodiscard]] std::optional<Place> find(std::string_view path);
  /// As find(), but throws Error.
  [[nodiscard]] Place at(std::string_view path);
  [[nodiscard]] std::optional<Status> status(std::string_view path);
  [[nodiscard]] File open(std::string_view path, int flags);

 private:
  const File& base_;
  std::string root_;
  std::optional<std::string> current_path_;
  File current_;
};

[[nodiscard]] File open_directory(const File& parent, const std::string& name);
/// As open_directory(), and gives the owner full access if the mode withholds it.
[[nodiscard]] File open_up_directory(const File& parent, const std::string& name);
/// Returns whether it was made, not found.
bool make_directory(const File& parent, const std::string& name, mode_t mode);
void move_entry(const Place& from, const Place& to);
/// Removes an entry and all below it. One that is not there is no error.
void remove_tree(const File& parent, const std::string& name);

void set_mode(const Place& place, std::uint16_t mode);
void set_mtime(const Place& place, Timestamp mtime);
void set_attributes(const File& file, const Entry& entry);

/// Whether `stored` may be `exact` as a file system with a coarser clock keeps it.
[[nodiscard]] bool is_truncation_of(Timestamp stored, Timestamp exact);

}  // namespace datastage
