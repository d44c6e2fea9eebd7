#pragma once

#include <optional>
#include <string>

#include "datastage/sys/file.hpp"

// Access to a local tree that never passes through a symbolic link, whoever planted it. However deep the tree
// is, only a few of its directories are open at a time.

namespace datastage {

/// An entry's directory and its name there.
struct Place {
  const File& directory;
  std::string name;

  [[nodiscard]] std::optional<Status> status() const { return directory.status_of(name); }
};

/// What to do about a directory whose mode keeps its owner out.
enum class IfClosed : std::uint8_t { skip, open_up };

/// Finds the entries of the tree called `root` in `base`. It keeps the last directory open, so paths in
/// sorted order are cheap. For one thread.
class TreeCursor {
 public:
  TreeCursor(const File& base, std::string root, IfClosed if_closed = IfClosed::skip)
      : base_{base}, root_{std::move(root)}, if_closed_{if_closed} {}

  /// Nothing if some ancestor is missing, closed or not a directory. Valid until the next call.
  [[nodiscard]] std::optional<Place> find(std::string_view path);
  /// As find(), but throws Error.
  [[nodiscard]] Place at(std::string_view path);
  [[nodiscard]] std::optional<Status> status(std::string_view path);
  [[nodiscard]] File open(std::string_view path, int flags);

 private:
  [[nodiscard]] bool go_to(std::string_view directory);
  [[nodiscard]] bool descend(const File& parent, const std::string& name);
  void ascend();

  const File& base_;
  std::string root_;
  IfClosed if_closed_;
  File current_;
  std::string current_path_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> levels_;  ///< Device and inode, from the root down.
  std::optional<std::string> absent_;                            ///< The directory last sought in vain.
};

/// Takes an entry, its path below the top of the tree, and its status.
using VisitEntry = std::function<void(const Place&, std::string_view, const Status&)>;

/// Visits `top` and all below it, each directory after what it holds.
void visit_tree(const Place& top, IfClosed if_closed, const VisitEntry& visit);

[[nodiscard]] File open_directory(const File& parent, const std::string& name);
/// Gives the owner of a directory full access if its mode withholds that.
void open_up(const File& directory);
/// Returns whether it was made, not found.
bool make_directory(const File& parent, const std::string& name, mode_t mode);
/// Opens up the directory of `to` if need be.
void move_entry(const Place& from, const Place& to);
/// Swaps two entries. Where the file system cannot do that at once, `to` stays at `spare` for a moment.
void exchange_entries(const Place& from, const Place& to, const Place& spare);
/// Removes a file, a link or an empty directory. Returns false if it is not there, or not empty.
bool remove_entry(const Place& place, Kind kind);
/// Removes an entry and all below it. One that is not there is no error.
void remove_tree(const File& parent, const std::string& name);

}  // namespace datastage
