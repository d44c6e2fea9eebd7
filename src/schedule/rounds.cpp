#include "datastage/schedule/rounds.hpp"

namespace datastage {
namespace {

/// With fewer rounds under way, the network is about to fall idle.
constexpr std::size_t enough_rounds = 2;

}  // namespace

void Rounds::add(const Shipment& shipment, Seconds now) {
  Deal& deal = deals_[shipment.order.deal];
  if (deal.ready.empty()) deal.ready_since = now;
  deal.ready[grid_.column_of(shipment.order.reader)].push_back(shipment);
  bytes_ += shipment.order.payload_bytes;
}

void Rounds::note_finished() {
  ensure(!bytes_under_way_.empty(), "only a round that was formed finishes");
  bytes_ -= bytes_under_way_.front();
  bytes_under_way_.pop_front();
}

void Rounds::form(Seconds now, Seconds patience, std::vector<Shipment>& out) {
  const auto is_due = [&](const Deal& deal) {
    if (deal.ready.empty()) return false;
    if (deal.expected == 0 || std::ssize(deal.ready) == grid_.width()) return true;
    return now - deal.ready_since > patience && bytes_under_way_.size() < enough_rounds;
  };
  for (auto& [number, deal] : deals_) {
    while (is_due(deal)) form_one(deal, out);
  }
  std::erase_if(deals_,
                [](const auto& deal) { return deal.second.ready.empty() && deal.second.expected == 0; });
}

void Rounds::form_one(Deal& deal, std::vector<Shipment>& out) {
  std::uint64_t& bytes = bytes_under_way_.emplace_back(0);
  for (auto& [column, shipments] : deal.ready) {
    out.push_back(shipments.front());
    out.back().ends_round = false;
    bytes += shipments.front().order.payload_bytes;
    shipments.pop_front();
  }
  out.back().ends_round = true;
  std::erase_if(deal.ready, [](const auto& column) { return column.second.empty(); });
}

}  // namespace datastage
