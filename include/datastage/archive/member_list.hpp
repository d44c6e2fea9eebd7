#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "datastage/archive/member.hpp"

namespace datastage {

/// The tree that unpacking an archive's members one after another would leave. It touches no file system.
///
/// Members are numbered as they are added. No path in the list leads through a link or out of the tree.
class MemberList {
 public:
  MemberList() = default;
  MemberList(MemberList&&) = default;
  MemberList& operator=(MemberList&&) = default;

  /// Adds a member as the archive has it, after the directories that its path implies. Returns its number,
  /// or nothing if `strip_components` leaves no name. Throws Error with Exit::source if the member would land
  /// outside the tree, or cannot be unpacked.
  std::optional<std::uint32_t> add(Member member, std::uint32_t strip_components);

  /// Adds a member that another list has held.
  void append(Member member);

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(slots_.size()); }
  [[nodiscard]] Member& operator[](std::uint32_t number) { return slots_[number].member; }
  [[nodiscard]] const Member& operator[](std::uint32_t number) const { return slots_[number].member; }

  /// Whether a later member has taken its path.
  [[nodiscard]] bool is_replaced(std::uint32_t number) const { return slots_[number].is_replaced; }
  /// For a hard link, the member that has the bytes. For any other member, itself.
  [[nodiscard]] std::uint32_t original_of(std::uint32_t number) const { return slots_[number].original; }
  /// Whether some hard link leads to it.
  [[nodiscard]] bool is_linked(std::uint32_t number) const { return slots_[number].is_linked; }

 private:
  struct Slot {
    Member member;
    std::uint32_t original = 0;
    bool is_replaced = false;
    bool is_linked = false;
    bool has_children = false;
  };

  [[nodiscard]] Slot* find(std::string_view path);
  /// The path with the links among its directories followed.
  [[nodiscard]] std::string resolve(std::string_view path);
  void add_directories(std::string_view path);
  void resolve_hard_link(Member& link, std::uint32_t strip_components);

  std::deque<Slot> slots_;
  std::unordered_map<std::string_view, std::uint32_t> by_path_;  ///< The keys point into `slots_`.
};

}  // namespace datastage
