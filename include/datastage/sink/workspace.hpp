#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/sink/target.hpp"
#include "datastage/sink/tree.hpp"
#include "datastage/sys/activity.hpp"

namespace datastage {

/// The names in a Target's state directory; docs/guarantees.md describes them.
namespace state_name {
inline constexpr const char* lock = "lock";
inline constexpr const char* copy_of = "copy-of";
inline constexpr const char* record = "record";    // Also inside `partial`, until it is published.
inline constexpr const char* partial = "partial";  // This run's unfinished work.
inline constexpr const char* salvage = "salvage";  // What a killed run left as `partial`.
inline constexpr const char* tree = "tree";        // Inside either of those two.
inline constexpr const char* probe_prefix = "probe-";
}  // namespace state_name

/// An Activity on an entry of the staged tree, under the name that the user knows.
class EntryActivity {
 public:
  EntryActivity(std::string_view operation, const Target& target, std::string_view staged)
      : shown_{target.shown_path(staged)}, activity_{operation, shown_} {}

 private:
  std::string shown_;
  Activity activity_;
};

/// A Target's state directory, which only its owner can enter, and the lock on it.
class Workspace {
 public:
  explicit Workspace(Target target) : target_{std::move(target)} {}

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const File& state() const { return state_; }
  [[nodiscard]] TreeCursor published() const { return {base_, root_name()}; }

  // For the node's leader, in this order:

  /// Creates and opens the state directory, and its missing parents.
  void create();
  /// Leaves `owner` in a file named after `run`. If another node got there first, returns what that wrote.
  [[nodiscard]] std::optional<std::string> leave_probe(std::uint64_t run, const std::string& owner);
  /// Fails while any rank of another run lives.
  [[nodiscard]] bool try_lock();
  void unlock();
  /// Sets aside what a killed run left, and starts an empty `partial`.
  void begin();
  /// Removes all but the lock and the record, and if there is no record, all that create() made.
  void clean_up();

  /// For the node's other ranks. Returns false unless this is where the leader left that probe.
  [[nodiscard]] bool join(std::uint64_t run, const std::string& owner);
  /// For --verify and --dry-run: opens what exists, and changes nothing.
  void open_read_only();

 private:
  [[nodiscard]] std::string root_name() const;
  void open();
  [[nodiscard]] bool set_lock(short type) const;

  Target target_;
  File base_;
  File state_;
  File lock_;
  std::vector<std::string> created_;
  std::string probe_;
  bool exclusive_ = false;
};

}  // namespace datastage
