#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "datastage/schedule/grid.hpp"
#include "datastage/transport/nccl/communicator.hpp"

namespace datastage {

/// What a node needs to know to join its team and its column.
struct NcclInvitation {
  NcclId team;
  NcclId column;
  const char* network = nullptr;  ///< As NcclConfig::net_name.
};

/// A node's communicators with its team and its column. NCCL takes one call at a time and completes it in the
/// background, so calls, and whatever must follow them, wait their turn here as steps.
class NcclLinks {
 public:
  /// Queues the steps that connect. A grid of one team has no columns to connect.
  NcclLinks(const NcclApi& nccl, const Grid& grid, NodeId node, const NcclInvitation& invitation);
  NcclLinks(const NcclLinks&) = delete;
  ~NcclLinks() { abort(); }

  /// A step makes at most one call of a communicator, as the last thing it does.
  void then(std::function<void()> step) { steps_.push_back(std::move(step)); }
  /// Runs the steps whose turn has come. True once NCCL has completed them all. Throws Error if it fails.
  bool advance();

  /// Queues the steps that end the communicators in good order.
  void disconnect();
  /// Ends them at once, and their work on the device with them. Nothing may be called afterwards.
  void abort() noexcept;

  // For steps.
  [[nodiscard]] NcclCommunicator& team() { return *team_; }
  [[nodiscard]] NcclCommunicator& column() { return *column_; }
  [[nodiscard]] int rank_in_column(NodeId node) const { return column_nodes_.rank_of(node); }

 private:
  const NcclApi& nccl_;
  NodeGroup column_nodes_;
  std::unique_ptr<NcclCommunicator> team_;
  std::unique_ptr<NcclCommunicator> column_;
  std::deque<std::function<void()>> steps_;
};

}  // namespace datastage
