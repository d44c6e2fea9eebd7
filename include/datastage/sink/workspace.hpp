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
inline constexpr const char* sources = "sources";  // Inside `record`: where the copy came from.
inline constexpr const char* holds = "holds";      // The Slurm jobs that have used the copy.
inline constexpr const char* claim = "claim";      // The room that the running run is going to fill.
inline constexpr const char* made_root = "made-root";  // datastage made the directory that holds the state.
inline constexpr const char* probe_prefix = "probe-";
}  // namespace state_name

/// A state directory, if it exists and is this user's. Otherwise a File that is not open.
[[nodiscard]] File open_own_state(const std::string& path);

/// The numbered directories in the directory `name` of `state`, the latest first.
[[nodiscard]] std::vector<File> open_generations(const File& state, const char* name);

/// The record of the last good run, and then those of runs that began to publish. `state` need not be open.
[[nodiscard]] std::vector<File> open_records(const File& state);

/// If a run has the lock of this state directory, when it last made progress.
[[nodiscard]] std::optional<Timestamp> progress_of_run_in(const File& state);

/// A Target's state directory, which only its owner can enter, and the lock on it.
class Workspace {
 public:
  explicit Workspace(Target target) : target_{std::move(target)} {}

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const File& state() const { return state_; }
  /// Whether the run may change anything.
  [[nodiscard]] bool is_writable() const { return static_cast<bool>(lock_); }
  [[nodiscard]] IfClosed if_closed() const { return is_writable() ? IfClosed::open_up : if_closed_; }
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
  /// What begin() is to leave with the next record, as `sources`.
  void describe_sources(std::string description) { sources_ = std::move(description); }
  /// Sets aside what an earlier run left unfinished, and starts an empty `partial`.
  void begin() const;
  /// The run is not going to fill any more room.
  void drop_claim() const;
  /// Moves what `partial` has under `name` into the state directory: `pending`, `copy_of` or `record`.
  void install(std::string_view name) const;
  /// After a good run. Removes its probes, and all unfinished work.
  void clean_up();
  /// After a failed run. Keeps all that a later run can use. If that is nothing, undoes create().
  void leave_for_next_run();

  /// In place of create() and try_lock(), for another run's workspace. Fails too if that is gone.
  [[nodiscard]] bool try_lock_existing();
  /// Once the copy is gone. Removes the state directory, or all in it but `copy_of` if `keeps_copy_of`.
  void dissolve(bool keeps_copy_of);

  /// For the node's other ranks. Returns false unless this is where the leader left that probe.
  [[nodiscard]] bool join(std::uint64_t run, const std::string& owner);
  /// For --verify and --dry-run: opens what exists, and changes nothing.
  /// The ranks that help their leader to remove the copy may open up its directories.
  void open_read_only(IfClosed if_closed = IfClosed::skip);

 private:
  [[nodiscard]] std::string root_name() const;
  void open();
  void create_directories();
  /// Runs `work`, and again after create() if another run has removed the state directory meanwhile.
  void in_live_state(const std::function<void()>& work);
  void open_lock();
  [[nodiscard]] bool set_lock(short type) const;
  void add_generation(const Place& from, const char* name) const;
  void write_sources(const File& partial) const;
  void remove_probes() const;
  [[nodiscard]] bool has_finished_work() const;

  Target target_;
  File anywhere_ = File::working_directory(Exit::destination);
  File base_;
  File state_;
  File lock_;
  std::vector<std::string> created_;
  std::string probe_;
  std::string sources_;
  bool exclusive_ = false;
  IfClosed if_closed_ = IfClosed::skip;
};

}  // namespace datastage
