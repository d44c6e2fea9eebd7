#pragma once

#include "datastage/catalog/catalog.hpp"
#include "datastage/stage/holdings.hpp"

namespace datastage {

/// What the steps of one staging run share on a rank.
struct Staging {
  Job& job;
  const Options& options;
  const Dataset& dataset;
  const Catalog& catalog;
  Workspace& workspace;
  Holdings& holdings;

  [[nodiscard]] const Share& share() const { return catalog.share; }
  [[nodiscard]] const Manifest& entries() const { return catalog.share.entries; }
  /// A path of the staged tree, quoted for a message.
  [[nodiscard]] std::string shown(std::string_view path) const {
    return quote(workspace.target().shown_path(path));
  }

  /// Calls `visit(index, published)` for each entry that this lane owns, on the job's threads.
  void for_each_owned(const VisitIndex& visit, std::size_t longest_run = 256) const {
    for_each_published(job.threads(), workspace, entries().owned(), visit, longest_run);
  }
  /// Collective over the world. Whether `holds` for an owned entry of any lane on any node.
  [[nodiscard]] bool any_entry(const std::function<bool(std::uint32_t)>& holds) const {
    bool any = false;
    for (std::uint32_t index = 0; index < entries().owned() && !any; ++index) any = holds(index);
    return job.cluster().world.reduced(any ? 1 : 0, Reduce::max) > 0;
  }
  /// As for_each_owned(), for each extent that this lane carries.
  void for_each_extent(const std::function<void(const Extent&, TreeCursor&)>& visit) const {
    for_each_published(
        job.threads(), workspace, share().extents.size(),
        [&](std::uint32_t at, TreeCursor& published) { visit(share().extents[at], published); });
  }
};

}  // namespace datastage
