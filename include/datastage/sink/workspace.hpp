#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/sink/target.hpp"
#include "datastage/sink/tree.hpp"

namespace datastage {

/// The names in a Target's state directory; docs/guarantees.md describes them.
namespace state_name {
inline constexpr const char* lock = "lock";
inline constexpr const char* copy_of = "copy-of";
inline constexpr const char* record = "record";
inline constexpr const char* pending = "pending";  // Records of runs that began to publish, numbered.
inline constexpr const char* partial = "partial";  // The latest run's unfinished work, and its next records.
inline constexpr const char* salvage = "salvage";  // What earlier runs left as `partial`, numbered.
inline constexpr const char* tree = "tree";        // Inside `partial`.
inline constexpr const char* probe_prefix = "probe-";
}  // namespace state_name

/// A state directory, if it exists and is this user's. Otherwise a File that is not open.
[[nodiscard]] File open_own_state(const std::string& path);

/// The numbered directories in the directory `name` of `state`, the latest first.
[[nodiscard]] std::vector<File> open_generations(const File& state, const char* name);

/// A Target's state directory, which only its owner can enter, and the lock on it.
class Workspace {
 public:
  explicit Workspace(Target target) : target_{std::move(target)} {}

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const File& state() const { return state_; }
  /// Whether the run may change anything.
  [[nodiscard]] bool is_writable() const { return static_cast<bool>(lock_); }
  [[nodiscard]] IfClosed if_closed() const { return is_writable() ? IfClosed::open_up : IfClosed::skip; }
  [[nodiscard]] TreeCursor published() const { return {base_, root_name(), if_closed()}; }

  // For the node's leader, in this order:

  /// Creates and opens the state directory, and its missing parents.
  void create();
  /// Leaves `owner` in a file named after `run`. If another node got there first, returns what that wrote.
  [[nodiscard]] std::optional<std::string> leave_probe(std::uint64_t run, const std::string& owner);
  /// Fails while any rank of another run lives.
  [[nodiscard]] bool try_lock();
  void unlock();
  /// Tells the runs that wait for the lock that its holder makes progress. For any thread.
  void show_progress() const;
  /// When the holder last did that.
  [[nodiscard]] Timestamp last_progress() const { return lock_.status().mtime; }
  /// Sets aside what an earlier run left unfinished, and starts an empty `partial`.
  void begin() const;
  /// Moves what `partial` has under `name` into the state directory: `pending`, `copy_of` or `record`.
  void install(std::string_view name) const;
  /// After a good run. Removes all but the lock and the record.
  void clean_up();
  /// After a failed run. Keeps all that a later run can use. If that is nothing, undoes create().
  void leave_for_next_run();

  /// For the node's other ranks. Returns false unless this is where the leader left that probe.
  [[nodiscard]] bool join(std::uint64_t run, const std::string& owner);
  /// For --verify and --dry-run: opens what exists, and changes nothing.
  void open_read_only();

 private:
  [[nodiscard]] std::string root_name() const;
  void open();
  void open_lock();
  [[nodiscard]] bool set_lock(short type) const;
  void add_generation(const Place& from, const char* name) const;
  void remove_probes() const;
  [[nodiscard]] bool has_finished_work() const;

  Target target_;
  File anywhere_ = File::working_directory(Exit::destination);
  File base_;
  File state_;
  File lock_;
  std::vector<std::string> created_;
  std::string probe_;
  bool exclusive_ = false;
};

}  // namespace datastage
