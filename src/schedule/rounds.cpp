#include "datastage/schedule/rounds.hpp"

namespace datastage {
namespace {

/// With fewer rounds under way, the network is about to fall idle.
constexpr std::size_t enough_rounds = 2;

}  // namespace

void Rounds::add(const Shipment& shipment, Seconds now) {
  columns_[grid_.column_of(shipment.order.reader).index()].ready.push_back({shipment, now});
  ++waiting_;
  bytes_ += shipment.order.payload_bytes;
}

void Rounds::note_finished() {
  ensure(!bytes_under_way_.empty(), "only a round that was formed finishes");
  bytes_ -= bytes_under_way_.front();
  bytes_under_way_.pop_front();
}

bool Rounds::is_due(Seconds now, Seconds patience) const {
  if (waiting_ == 0) return false;
  bool is_complete = true;
  bool is_overdue = false;
  for (const Column& column : columns_) {
    if (column.ready.empty() && column.expected > 0) is_complete = false;
    if (!column.ready.empty() && now - column.ready.front().since > patience) is_overdue = true;
  }
  return is_complete || (is_overdue && bytes_under_way_.size() < enough_rounds);
}

void Rounds::form(Seconds now, Seconds patience, std::vector<Shipment>& out) {
  while (is_due(now, patience)) {
    std::uint64_t& bytes = bytes_under_way_.emplace_back(0);
    for (Column& column : columns_) {
      if (column.ready.empty()) continue;
      out.push_back(column.ready.front().shipment);
      out.back().ends_round = false;
      bytes += out.back().order.payload_bytes;
      column.ready.pop_front();
      --waiting_;
    }
    out.back().ends_round = true;
  }
}

}  // namespace datastage
