#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "datastage/comm/problems.hpp"
#include "datastage/rules/mode_change.hpp"
#include "datastage/walk/dataset.hpp"
#include "datastage/walk/file_examiner.hpp"
#include "datastage/walk/tree_map.hpp"

namespace datastage {

/// A directory that is yet to be listed.
struct Directory {
  WalkPath path;
  Digest state = 0;  ///< As state_of() gives it, or 0 if the directory could change without changing that.
};

/// What inspecting some names yields.
struct Discoveries {
  std::string entries;  ///< As Entry::append_to() writes them.
  std::vector<Directory> directories;
};

/// A summary of the names in a directory.
struct Listing {
  bool is_empty = true;
  Digest names = 0;  ///< The sum of the digests of those that --exclude leaves.
};

struct WalkRules {
  Links links = Links::follow_outward;
  std::optional<ModeChange> mode;  ///< --chmod
  bool trust_holes = true;
  bool reads_everything = false;         ///< No node has anything that it could take for up to date.
  Audience reach;                        ///< Who might come as far as the root of the copy, on any node.
  bool root_is_foreign = false;          ///< On some node the root is another user's, so it cannot be closed.
  std::int16_t finder = Entry::no_node;  ///< For the files that this rank finds.
  std::string host;                      ///< To put before messages.
  std::optional<std::string> copy;  ///< The root of the staged tree, if the source's links could lead there.
};

/// Applies the copy rules to one name at a time. Threads may share it.
class Inspector {
 public:
  /// The dataset must outlive it.
  Inspector(const Dataset& dataset, WalkRules rules);

  using VisitName = std::function<void(std::string_view name, bool is_covered)>;

  // What these cannot read is added to `errors`.
  void inspect_operand(Operand operand, Discoveries& out);
  /// Calls `visit` with the names that --exclude and --files-from leave. Only a leader can list a directory
  /// that is not covered.
  Listing list(const WalkPath& directory, const VisitName& visit);
  /// Has this host forget what it has cached about the names in a directory, if that has changed.
  void refresh(const WalkPath& directory);
  /// For a link it may throw ListNotHeld, and has then added nothing.
  void inspect(const WalkPath& directory, std::string_view name, bool is_covered, Discoveries& out);
  /// Lists a directory that seemed empty on another host. A mount that is missing there looks like that.
  void confirm_empty(const WalkPath& directory, std::string_view other_host);
  /// Whether a directory has other names now than in its `listing`.
  [[nodiscard]] bool has_changed(const Directory& directory, const Listing& listing);

  [[nodiscard]] std::string location_of(const WalkPath& path) const {
    return source_.prefix() + path.real_path();
  }
  [[nodiscard]] const std::string& host() const { return rules_.host; }
  [[nodiscard]] const OperandTable& operands() const { return dataset_.operands; }

  Problems errors;
  Problems warnings;
  Problems narrowed{1};  ///< Entries whose copy gets a narrower mode, with the reason.

 private:
  /// Runs `work`, and returns false if it could not read something.
  bool noting_errors(const std::function<void()>& work);
  [[nodiscard]] Digest current_names(const WalkPath& directory);
  [[nodiscard]] Status status_of(const std::string& real_path);
  void inspect_link(const WalkPath& directory, WalkPath link, const Status& status, Discoveries& out);
  /// Whether the link is absolute and its operand is the root of a container or a chroot, where it means
  /// something else than on this host.
  [[nodiscard]] bool belongs_to_a_root_tree(const Operand& operand, std::string_view link_text);
  void refuse_endless_copy(const WalkPath& link, const std::string& shown, const Resolved& target) const;
  void add(WalkPath path, const Status& status, Discoveries& out, std::string_view link_text = {});
  /// Turns the ancestors and the reach of a directory into those of what it holds.
  void enter(WalkPath& directory, const Status& status, Permissions in_source, Permissions in_copy) const;
  [[nodiscard]] Permissions permissions_of_copy(const WalkPath& path, const Status& status,
                                                Permissions in_source);

  const Dataset& dataset_;
  Source& source_;
  const TreeMap map_;
  const WalkRules rules_;
  AncestorCache ancestors_{source_};
  FileExaminer files_{source_, rules_.trust_holes};
  std::mutex root_trees_mutex_;
  std::map<std::uint32_t, bool> is_root_tree_;  ///< By operand, for those that hold an absolute link.
};

}  // namespace datastage
