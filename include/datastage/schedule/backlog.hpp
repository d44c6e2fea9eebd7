#pragma once

#include <deque>
#include <map>
#include <memory>

#include "datastage/schedule/batch.hpp"
#include "datastage/schedule/read_list.hpp"

namespace datastage {

/// The extents that have not been dealt yet, which it cuts into chunks.
class Backlog {
 public:
  explicit Backlog(const Sizing& sizing);

  void add(std::shared_ptr<const ReadList> list);
  /// No further list will come.
  void close() { is_closed_ = true; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }

  // These return an order without an id, or nothing if no such extents are left.
  [[nodiscard]] std::optional<Order> take_forwarded(NodeId reader, std::uint64_t target_bytes);
  /// Takes what only `receiver` and a few others need.
  [[nodiscard]] std::optional<Order> take_needed_by(NodeId receiver, NodeId reader,
                                                    std::uint64_t target_bytes);
  /// Takes what the reader has looked up itself, or else what anyone can read, or else what another has.
  [[nodiscard]] std::optional<Order> take_from_source(NodeId reader, std::uint64_t target_bytes);

  /// What suits a chunk now. Nothing overlaps the first read or the last transfer, so chunks start small and
  /// end small.
  [[nodiscard]] std::uint64_t chunk_bytes() const;
  [[nodiscard]] std::uint64_t bytes() const { return total_bytes_ - taken_bytes_; }

  [[nodiscard]] const ReadList& list(std::uint32_t number) const {
    return *lists_.at(number - retired_).list;
  }
  [[nodiscard]] std::uint32_t lists_added() const {
    return retired_ + static_cast<std::uint32_t>(lists_.size());
  }
  [[nodiscard]] std::uint32_t lists_retired() const { return retired_; }
  /// The chunk has been shipped, or left out. A list is retired once all its chunks are.
  void note_settled(const Order& order);

 private:
  struct OpenList {
    std::shared_ptr<const ReadList> list;
    std::uint64_t unsettled_bytes = 0;
  };
  struct Cursor {
    std::uint32_t list = 0;
    ChunkPlace place;
    bool is_at_end = false;
  };
  /// The oldest first.
  using Cursors = std::deque<std::shared_ptr<Cursor>>;

  [[nodiscard]] std::optional<Order> take(Cursors& cursors, NodeId reader, std::uint64_t target_bytes);
  [[nodiscard]] std::uint64_t bytes_from_edge() const {
    return is_closed_ ? std::min(taken_bytes_, bytes()) : taken_bytes_;
  }
  void retire_lists();

  Sizing sizing_;
  std::deque<OpenList> lists_;
  std::uint32_t retired_ = 0;
  std::map<NodeId, Cursors> forwarded_by_;
  std::map<NodeId, Cursors> found_by_;
  std::map<NodeId, Cursors> needed_by_;  ///< The receivers of a queue share its cursor.
  Cursors for_anyone_;
  Cursors found_by_any_;  ///< The same cursors as `found_by_` has.
  std::uint64_t total_bytes_ = 0;
  std::uint64_t taken_bytes_ = 0;
  bool is_closed_ = false;
};

}  // namespace datastage
