#pragma once

#include <optional>

#include "datastage/comm/problems.hpp"
#include "datastage/rules/mode_change.hpp"
#include "datastage/walk/file_examiner.hpp"
#include "datastage/walk/tree_map.hpp"

namespace datastage {

enum class Links : std::uint8_t { follow_outward, follow_all, keep_all };

/// A directory that is yet to be listed.
struct Directory {
  WalkPath spot;
  Digest state = 0;  ///< As state_of() gives it, or 0 if the directory could change without changing that.
};

/// What inspecting some names yields.
struct Discoveries {
  std::string entries;  ///< As Entry::append_to() writes them.
  std::vector<Directory> folders;
};

/// A summary of the names in a directory.
struct Listing {
  bool is_empty = true;
  Digest chosen_names = 0;
};

struct WalkRules {
  Links links = Links::follow_outward;
  std::optional<ModeChange> mode;  ///< --chmod
  bool trust_holes = true;
  bool reads_everything = false;  ///< No node has anything that it could take for up to date.
  Audience reach;                 ///< Who might come as far as the root of the copy, on any node.
  bool root_is_foreign = false;   ///< On some node the root is another user's, so it cannot be closed.
  std::int16_t finder = Entry::no_node;
  std::string host;                 ///< To put before messages.
  std::optional<std::string> copy;  ///< The root of the staged tree, if the source's links could lead there.
};

/// Applies the copy rules to one name at a time. Threads may share it.
class Inspector {
 public:
  Inspector(Source& source, const std::vector<Operand>& operands, const TreeMap& map, WalkRules rules);

  // What goes wrong in these is added to `errors`.
  void inspect_operand(std::uint32_t operand, Discoveries& out);
  /// Calls `visit` with the names that --exclude and --files-from leave.
  Listing list(const WalkPath& folder, const std::function<void(std::string_view)>& visit);
  /// Has this host forget what it has cached about the names in a directory, if that has changed.
  void refresh(const WalkPath& folder);
  void inspect(const WalkPath& folder, std::string_view name, Discoveries& out);
  /// Lists a directory that seemed empty on another host. A mount that is missing there looks like that.
  void confirm_empty(const WalkPath& folder, std::string_view other_host);
  /// Whether a directory has other names now than in its `listing`.
  [[nodiscard]] bool has_changed(const Directory& folder, const Listing& listing);

  [[nodiscard]] std::string location_of(const WalkPath& spot) const {
    return source_.prefix() + map_.real_path(spot);
  }
  [[nodiscard]] const std::string& host() const { return rules_.host; }

  Problems errors;
  Problems warnings;
  Problems narrowed{1};  ///< Entries whose copy gets a narrower mode, with the reason.

 private:
  void noting_errors(const std::function<void()>& work);
  [[nodiscard]] Status status_of(const std::string& path);
  void inspect_link(const WalkPath& folder, WalkPath link, const Status& status, Discoveries& out);
  void refuse_endless_copy(const WalkPath& link, const std::string& shown, const Resolved& target) const;
  void add(WalkPath spot, const Status& status, Discoveries& out, std::string_view link_text = {});
  [[nodiscard]] Permissions permissions_of_copy(const WalkPath& spot, const Status& status,
                                                Permissions in_source);

  Source& source_;
  const std::vector<Operand>& operands_;
  const TreeMap& map_;
  WalkRules rules_;
  bool operands_overlap_;
  AncestorCache ancestors_{source_};
  FileExaminer files_{source_, rules_.trust_holes};
};

}  // namespace datastage
