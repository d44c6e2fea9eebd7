#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "datastage/archive/member_log.hpp"
#include "datastage/engine/options.hpp"
#include "datastage/job/job.hpp"
#include "datastage/model/share.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/unpack/member_rules.hpp"

namespace datastage {

/// One of the archives that this rank's lane unpacks.
struct Archive {
  std::uint32_t index = 0;  ///< In Archives::files().
  Contents contents;
  /// How many of its first members an earlier run on this node had written when it was cut short.
  std::uint32_t members_written = 0;
  bool is_logged = false;  ///< This node's log of it is complete.
};

/// The operands of --unpack, and what is known of their members. Each archive belongs to one lane, which
/// holds its members on every node.
class Archives {
 public:
  /// Collective over the world. Looks the archives up. The arguments but the job must outlive this.
  Archives(Job& job, const Options& options, const Dataset& dataset, const Target& target);

  /// The archives themselves, each with its real path.
  [[nodiscard]] const Manifest& files() const { return files_; }
  [[nodiscard]] const Entry& file_of(const Archive& archive) const { return files_[archive.index]; }
  [[nodiscard]] std::span<Archive> of_this_lane() { return own_; }
  [[nodiscard]] const MemberRules& rules() const { return rules_; }
  [[nodiscard]] std::uint32_t strip_components() const { return options_.source.strip_components; }

  /// The archive's name for a message.
  [[nodiscard]] std::string shown(const Archive& archive) const;

  /// An empty share of the files. It lasts as long as this does, since a read that hangs goes on using it.
  [[nodiscard]] Share& new_share();

  /// Collective over the world. Gives each archive the fullest contents that any node's log has.
  void recall_contents(Job& job, const Workspace& workspace);

  /// Opens the archive's log on this node for writing it anew.
  [[nodiscard]] File create_log(const Workspace& workspace, const Archive& archive) const;
  /// Does nothing if it is there already, or if the run may change nothing.
  void save_complete_log(const Workspace& workspace, Archive& archive) const;

  /// Appends what the other lanes are to learn about one member.
  using Describe = std::function<void(const Archive&, std::uint32_t number, std::string& out)>;

  /// Collective over the world. Has the members that no later one has replaced described, and calls `hear` on
  /// every lane of the node with each description. Both run on another thread than the main one.
  void tell_all_lanes(Job& job, const Describe& describe, const std::function<void(Unpacker&)>& hear) const;

 private:
  [[nodiscard]] std::string log_name(const Archive& archive) const;
  void share_contents(Job& job);

  const Options& options_;
  const Dataset& dataset_;
  const Audience reach_;
  const std::string packed_files_;
  Manifest files_{{packed_files_}};
  MemberRules rules_;
  std::vector<Archive> own_;
  std::deque<Share> shares_;
};

/// Gives each size to the bin that has least so far, the largest first. Returns the bin of each.
[[nodiscard]] std::vector<std::size_t> deal_by_size(std::span<const std::uint64_t> sizes, std::size_t bins);

}  // namespace datastage
