#pragma once

#include "datastage/job/job.hpp"
#include "datastage/rules/mode_change.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// Gives published entries their modes and times, in an order in which nothing is exposed for a moment.
/// The methods stand in that order.
class FinalAttributes {
 public:
  /// `chmod` is that option.
  FinalAttributes(Job& job, Store& store, const std::optional<ModeChange>& chmod)
      : job_{job}, store_{store}, chmod_{chmod}, holds_extras_(store.entries().owned()) {}

  /// Collective over the world. Before the renames: closes existing directories to those whom the source's
  /// keep out.
  void narrow_directories() const;
  /// Collective over the world. Finds the directories that must stay narrower than the source's, and says so.
  void settle_widening();
  /// Gives directories their mode and mtime, which renames have disturbed, and retouches the entries that
  /// stay. Brings Store::found up to date.
  void apply();
  /// Collective over the world. Sets the modes that would have barred the way to other entries.
  void close_directories() const;

 private:
  /// Collective over the world. Whether `holds` for an owned entry of any lane on any node.
  [[nodiscard]] bool any_entry(const std::function<bool(std::uint32_t)>& holds) const;
  [[nodiscard]] bool is_existing_directory(std::uint32_t index) const;
  /// Whether a directory gets the source's permissions even if they are wider.
  [[nodiscard]] bool follows_source(std::uint32_t index) const;
  [[nodiscard]] Permissions permissions_for(std::uint32_t index) const;
  void finish_directory(std::uint32_t index, const Place& place);
  void finish_other(std::uint32_t index, const Place& place);

  Job& job_;
  Store& store_;
  const std::optional<ModeChange>& chmod_;
  std::vector<std::atomic<bool>> holds_extras_;  ///< By entry, at any depth.
  std::mutex mutex_;
  std::string closed_;  ///< Paths and permissions, packed.
};

}  // namespace datastage
