#pragma once

#include "datastage/sink/history.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/leftovers.hpp"

namespace datastage {

/// Writes one lane's part of the two records of a run into the partial tree. The pending record comes before
/// the renames, so that a later run knows what this one wrote, wherever it stopped.
class NextRecord {
 public:
  /// Collective over the node, once all data has moved.
  NextRecord(const Cluster& cluster, const Workload& workload, const Store& store);

  /// Whether the run changes anything on this node.
  [[nodiscard]] bool has_pending() const { return has_pending_; }
  void write_pending(const PartialTree& partial) const;
  /// Once Store::found describes the copy as the run leaves it.
  void write_final(const PartialTree& partial, const History& history, const Leftovers& leftovers) const;

 private:
  [[nodiscard]] bool is_pending(std::uint32_t index) const;
  [[nodiscard]] Row row_of(std::uint32_t index) const;
  void write_edits(const File& record, const std::function<bool(std::uint32_t)>& belongs) const;

  const Cluster& cluster_;
  const Workload& workload_;
  const Store& store_;
  std::vector<Digest> contents_;  ///< By entry, as in Row.
  bool has_pending_ = false;
};

}  // namespace datastage
