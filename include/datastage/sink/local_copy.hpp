#pragma once

#include <functional>

#include "datastage/model/share.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {

/// A node's published tree, as one lane goes through it.
class LocalCopy {
 public:
  using VisitIndex = std::function<void(std::uint32_t, TreeCursor& published)>;

  LocalCopy(ThreadPool& threads, const Workspace& workspace, const Share& share)
      : threads_{threads}, workspace_{workspace}, share_{share} {}

  [[nodiscard]] const Workspace& workspace() const { return workspace_; }
  [[nodiscard]] const Share& share() const { return share_; }
  [[nodiscard]] const Manifest& entries() const { return share_.entries; }
  /// A path of the staged tree, quoted for a message.
  [[nodiscard]] std::string shown(std::string_view path) const {
    return quote(workspace_.target().shown_path(path));
  }

  /// Calls `visit` for each index below `count`, on the threads. At most `most_per_task` neighbours share a
  /// cursor.
  void for_each(std::size_t count, const VisitIndex& visit, std::size_t most_per_task = 256) const;
  /// For each entry that this lane owns.
  void for_each_owned(const VisitIndex& visit, std::size_t most_per_task = 256) const {
    for_each(entries().owned(), visit, most_per_task);
  }
  /// For each extent that this lane carries.
  void for_each_extent(const std::function<void(const Extent&, TreeCursor& published)>& visit) const;

 private:
  ThreadPool& threads_;
  const Workspace& workspace_;
  const Share& share_;
};

}  // namespace datastage
