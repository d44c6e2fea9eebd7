#include "datastage/schedule/readers.hpp"

#include <algorithm>
#include <tuple>

namespace datastage {
namespace {

/// A read is late once it has taken this many times as long as is usual, and this many seconds.
constexpr double lateness_factor = 4;
constexpr double least_late_seconds = 1;
/// Until any read has finished, there is no telling what is usual.
constexpr double first_late_seconds = 2;

}  // namespace

Readers::Readers(int nodes, int with_source) : readers_(nodes) {
  for (Reader& reader : std::span{readers_}.subspan(with_source)) reader.sees_source = false;
}

bool Readers::update(const Receipt& receipt) {
  Reader& reader = (*this)[receipt.node];
  reader.rates = receipt.rates;
  const double seconds = receipt.rates.read_seconds;
  if (receipt.kind == Receipt::Kind::read && seconds > 0 && !reader.is_late) {
    usual_seconds_ = usual_seconds_ == 0 ? seconds : (7 * usual_seconds_ + seconds) / 8;
  }
  const double limit = usual_seconds_ == 0 ? first_late_seconds
                                           : std::max(least_late_seconds, lateness_factor * usual_seconds_);
  const bool was_late = reader.is_late;
  reader.is_late = receipt.rates.overdue_seconds > limit;
  return reader.is_late && !was_late;
}

void Readers::note_failure(NodeId node) {
  (*this)[node].has_failed = true;
  const auto is_sound = [](const Reader& reader) { return reader.sees_source && !reader.has_failed; };
  if (std::ranges::any_of(readers_, is_sound)) return;
  for (Reader& reader : readers_) reader.has_failed = false;
}

bool Readers::is_fit(NodeId node) const {
  const Reader& reader = (*this)[node];
  return reader.sees_source && !reader.has_failed && !reader.is_late;
}

Readers::Capacity Readers::capacity() const {
  int fit = 0;
  int measured = 0;
  double sum = 0;
  for (NodeId node; node.value() < size(); ++node) {
    if (!is_fit(node)) continue;
    ++fit;
    sum += (*this)[node].rates.source;
    if ((*this)[node].rates.source > 0) ++measured;
  }
  const double mean = measured > 0 ? sum / measured : 0;
  return {.rate = mean * fit, .nodes = fit, .mean_rate = mean, .is_measured = measured == fit};
}

std::optional<NodeId> Readers::best_for(std::uint64_t bytes, std::span<const NodeId> tried) const {
  const auto drawbacks_of = [&](NodeId node) {
    const Reader& reader = (*this)[node];
    const double seconds =
        static_cast<double>(reader.unread_bytes + bytes) / std::max(reader.rates.source, 1.0);
    return std::tuple{reader.has_failed, !reader.has_delivered, seconds};
  };
  std::optional<NodeId> best;
  for (NodeId node; node.value() < size(); ++node) {
    const Reader& reader = (*this)[node];
    if (!reader.sees_source || reader.is_late || std::ranges::count(tried, node) > 0) continue;
    if (!best || drawbacks_of(node) < drawbacks_of(*best)) best = node;
  }
  return best;
}

}  // namespace datastage
