#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "datastage/archive/member_list.hpp"
#include "datastage/comm/problems.hpp"
#include "datastage/rules/mode_change.hpp"
#include "datastage/walk/dataset.hpp"
#include "datastage/walk/tree_map.hpp"

namespace datastage {

/// Turns members into entries, as the Inspector does with the names in a directory. Threads may share it.
///
/// An `archive` is the entry that a plain copy of the archive would have.
class MemberRules {
 public:
  struct Settings {
    std::optional<ModeChange> chmod;
    mode_t umask = 0;
    bool keeps_modes = false;  ///< tar applies the umask to members unless root runs it.
    Audience reach;            ///< Who might come as far as DEST, on any node.
  };

  /// The dataset must outlive the rules.
  MemberRules(const Dataset& dataset, Settings settings)
      : dataset_{dataset}, map_{dataset.operands, dataset.selection}, settings_{std::move(settings)} {}

  /// Whether --exclude leaves it.
  [[nodiscard]] bool selects(const Entry& archive, const Member& member) const;

  /// A member's entry, without its variable parts.
  [[nodiscard]] Entry entry_of(const Entry& archive, const MemberList& members, std::uint32_t number) const;

  /// The entry for DEST where no archive has one. If DEST exists, it keeps its mode.
  [[nodiscard]] Entry implied_root(const Entry& archive, const std::optional<Status>& found) const;

  /// Adds to `narrowed` if those who cannot read the archive lose rights to the member.
  void note_if_narrowed(const Entry& archive, const Member& member, Problems& narrowed) const;

 private:
  [[nodiscard]] std::uint16_t mode_from_tar(const Member& member) const;
  [[nodiscard]] std::uint16_t after_chmod(std::uint16_t mode, Kind kind) const;
  [[nodiscard]] Permissions permissions_of(const Entry& archive, const Member& member) const;

  const Dataset& dataset_;
  TreeMap map_;
  Settings settings_;
};

}  // namespace datastage
