#pragma once

#include <optional>
#include <span>
#include <vector>

#include "datastage/schedule/batch.hpp"

namespace datastage {

/// What the scheduler knows about the nodes as readers, and what follows from that.
class Readers {
 public:
  struct Reader {
    NodeRates rates;
    std::uint64_t unread_bytes = 0;  ///< Of its open orders.
    bool sees_source = true;
    bool has_delivered = false;  ///< From the source.
    bool has_failed = false;     ///< Likewise.
    bool is_late = false;
  };

  /// The first `with_source` nodes can read the source.
  Readers(int nodes, int with_source);

  [[nodiscard]] int size() const { return static_cast<int>(readers_.size()); }
  [[nodiscard]] Reader& operator[](NodeId node) { return readers_.at(node.index()); }
  [[nodiscard]] const Reader& operator[](NodeId node) const { return readers_.at(node.index()); }

  /// Takes in a node's rates. Returns whether that makes it late.
  [[nodiscard]] bool update(const Receipt& receipt);
  /// The node gets no further orders, unless all others fail too.
  void note_failure(NodeId node);

  /// Whether it gets new orders for the source.
  [[nodiscard]] bool is_fit(NodeId node) const;
  /// What the fit nodes deliver together, in bytes a second, and how many they are.
  struct Capacity {
    double rate = 0;
    int nodes = 0;
    double mean_rate = 0;      ///< Of those that have been measured. It stands for the others.
    bool is_measured = false;  ///< Whether all have been.
  };
  [[nodiscard]] Capacity capacity() const;
  /// What a read has lately taken on any node.
  [[nodiscard]] double usual_seconds() const { return usual_seconds_; }

  /// The node that is most likely to read a chunk soon, other than those that have `tried`.
  [[nodiscard]] std::optional<NodeId> best_for(std::uint64_t bytes, std::span<const NodeId> tried) const;

 private:
  std::vector<Reader> readers_;
  double usual_seconds_ = 0;
};

}  // namespace datastage
