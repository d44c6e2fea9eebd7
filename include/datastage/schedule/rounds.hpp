#pragma once

#include <deque>
#include <map>
#include <vector>

#include "datastage/schedule/batch.hpp"
#include "datastage/schedule/grid.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// Puts the chunks that have been read and that all nodes need into rounds.
///
/// A round is most efficient with an equal chunk from every column. So it is made of chunks that were dealt
/// together, and waits for those that are still being read. But it waits only while the network has other
/// work, or for as long as a read takes.
class Rounds {
 public:
  explicit Rounds(const Grid& grid) : grid_{grid} {}

  /// Changes how many of a deal's chunks are worth waiting for.
  void expect(std::uint64_t deal, int change) { deals_[deal].expected += change; }
  void add(const Shipment& shipment, Seconds now);
  /// The oldest round that form() has made is over.
  void note_finished();

  /// Appends the rounds that are due.
  void form(Seconds now, Seconds patience, std::vector<Shipment>& out);

  /// Of the chunks that wait here or are under way.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_waiting() const { return !deals_.empty(); }

 private:
  struct Deal {
    std::map<ColumnId, std::deque<Shipment>> ready;  ///< No column here is empty.
    Seconds ready_since{};
    int expected = 0;
  };

  void form_one(Deal& deal, std::vector<Shipment>& out);

  Grid grid_;
  std::map<std::uint64_t, Deal> deals_;
  std::deque<std::uint64_t> bytes_under_way_;  ///< By round.
  std::uint64_t bytes_ = 0;
};

}  // namespace datastage
