#pragma once

#include <deque>
#include <vector>

#include "datastage/schedule/batch.hpp"
#include "datastage/schedule/grid.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// Puts the chunks that have been read and that all nodes need into rounds.
///
/// A round is most efficient with a chunk from every column. So it waits for the columns that have one
/// coming, but only while the network has other work or the wait is no longer than a read.
class Rounds {
 public:
  explicit Rounds(const Grid& grid) : grid_{grid}, columns_(grid.width()) {}

  /// Changes how many chunks that are worth waiting for the reader's column has coming.
  void expect(NodeId reader, int change) { columns_[grid_.column_of(reader).index()].expected += change; }
  void add(const Shipment& shipment, Seconds now);
  /// The oldest round that form() has made is over.
  void note_finished();

  /// Appends the rounds that are due.
  void form(Seconds now, Seconds patience, std::vector<Shipment>& out);

  /// Of the chunks that wait here or are under way.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_waiting() const { return waiting_ > 0; }

 private:
  struct Waiting {
    Shipment shipment;
    Seconds since;
  };
  struct Column {
    std::deque<Waiting> ready;
    int expected = 0;
  };

  [[nodiscard]] bool is_due(Seconds now, Seconds patience) const;

  Grid grid_;
  std::vector<Column> columns_;
  std::deque<std::uint64_t> bytes_under_way_;  ///< By round.
  std::size_t waiting_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace datastage
