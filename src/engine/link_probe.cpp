#include "datastage/engine/link_probe.hpp"

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Enough that bandwidth counts for more than latency does.
constexpr std::size_t probe_bytes = 1_MiB;
/// Without an earlier measurement, a probe that has been under way for this long counts as one.
constexpr Seconds telling_age{0.2};

}  // namespace

LinkProbe::LinkProbe(const Comm& lane)
    : network_{lane.network()},
      previous_{lane.world_rank_of((lane.rank() + lane.size() - 1) % lane.size())},
      next_{lane.world_rank_of((lane.rank() + 1) % lane.size())} {}

void LinkProbe::start() {
  ++awaited_;
  ++unanswered_;
  if (unanswered_ == 1) send_probe();
}

void LinkProbe::send_probe() {
  network_.send(next_, Tag::probe, std::make_shared<const std::string>(probe_bytes, '\0'));
  sent_ = Clock::now();
  has_sent_all_ = false;
}

bool LinkProbe::poll() {
  if (awaited_ > 0 && network_.try_receive(previous_, Tag::probe)) {
    --awaited_;
    network_.send(previous_, Tag::probe_answer, std::make_shared<const std::string>());
    has_sent_all_ = false;
  }
  const bool is_answered = unanswered_ > 0 && network_.try_receive(next_, Tag::probe_answer);
  if (is_answered) {
    last_duration_ = since(sent_);
    --unanswered_;
    if (unanswered_ > 0) send_probe();
  }
  if (!has_sent_all_)
    has_sent_all_ = network_.has_sent_all(Tag::probe) && network_.has_sent_all(Tag::probe_answer);
  return is_answered;
}

double LinkProbe::rate() const {
  Seconds duration = last_duration_;
  if (unanswered_ > 0 && since(sent_) > telling_age) duration = std::max(duration, since(sent_));
  return duration > Seconds{} ? probe_bytes / duration.count() : 0;
}

}  // namespace datastage
