#include "datastage/engine/pipeline.hpp"

#include <fmt/core.h>

#include <utility>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// A node whose rates matter, but that has no other news, sends them this often.
constexpr Seconds rates_interval{0.2};
constexpr Seconds stream_interval{0.005};
/// A read that is younger than this cannot be late.
constexpr double least_overdue_seconds = 0.5;
/// The longest pause of a Backoff, and the time that the kernel takes to wake a thread.
constexpr Seconds longest_poll_pause{0.0015};

}  // namespace

Pipeline::Pipeline(Job& job, Exchange& exchange, const Settings& settings, PipelineStats& stats)
    : job_{job}, exchange_{exchange}, settings_{settings}, stats_{stats} {
  if (exchange.comm->is_root()) scheduler_.emplace(exchange.sizing, settings.nodes_with_source);
}

void Pipeline::add(Work work) {
  total_bytes_ += work.list->total_bytes();
  if (scheduler_) scheduler_->add(work.list);
  works_.push_back(std::move(work));
}

void Pipeline::close() {
  if (scheduler_) scheduler_->close();
  account_for_time();
  since_poll_.emplace();
}

Driver::State Pipeline::poll() {
  account_for_time();
  const PollEffort effort;
  if (since_poll_) since_poll_ = effort;
  const std::size_t rounds_finished = transfers_.poll();
  orders_.collect();
  send_receipts();
  // Looking for messages costs as much as moving data does, and while that goes on the scheduler is well
  // ahead.
  if (!transfers_.is_in_transit() || !stream_.to_root.empty() || polled_ - stream_polled_ > stream_interval) {
    stream_.poll();
    stream_polled_ = polled_;
  }
  if (scheduler_ && !stream_.has_ended()) schedule(rounds_finished);
  follow_batches();
  const double own_rate =
      static_cast<double>(transfers_.done_bytes()) / exchange_.comm->size() / duration().count();
  orders_.start_reads({own_rate, transfers_.being_written()});

  if (transfers_.is_in_transit())
    return exchange_.spins || effort.moved_data() ? State::busy : State::waiting;
  const bool is_over =
      stream_.is_closed() && stream_.from_root.empty() && transfers_.is_idle() && link_probe_.is_idle();
  return is_over ? State::done : State::waiting;
}

Progress Pipeline::progress() const {
  if (!job_.cluster().is_on_first_node()) return {};
  return {transfers_.done_bytes(), total_bytes_};
}

void Pipeline::account_for_time() {
  const auto now = Clock::now();
  const Seconds interval = now - std::exchange(polled_, now);
  const auto obstacle = is_backed_up_ ? &Waits::write : transfers_.obstacle(!stream_.has_ended());
  stats_.waits.*obstacle += interval.count();
  if (!since_poll_) return;
  stats_.watched_seconds += interval.count();
  // What the thread has neither used nor slept, it has waited for a CPU.
  if (interval <= longest_poll_pause) return;
  const Seconds off_cpu = interval - longest_poll_pause - since_poll_->cpu_time();
  stats_.off_cpu_seconds += std::max(0.0, off_cpu.count());
}

void Pipeline::send_receipts() {
  const bool has_probed = link_probe_.poll();
  const bool is_time_for_rates = polled_ - rates_sent_ > rates_interval;
  if (orders_.receipts.empty() && !has_probed && !is_time_for_rates) return;

  NodeRates rates{.disk = transfers_.disk_rate(), .link = link_probe_.rate()};
  rates.message_bytes = static_cast<std::uint32_t>(exchange_.transport->message_bytes());
  orders_.describe(rates);
  const bool do_rates_matter = settings_.spare_nodes > 0 || rates.overdue_seconds > least_overdue_seconds;
  if (orders_.receipts.empty() && do_rates_matter) orders_.receipts.emplace_back();
  for (Receipt& receipt : orders_.receipts) {
    receipt.node = exchange_.node();
    receipt.rates = rates;
  }
  stream_.send_up(as_text(std::span{orders_.receipts}));
  orders_.receipts.clear();
  rates_sent_ = polled_;
}

void Pipeline::schedule(std::size_t rounds_finished) {
  for (std::size_t round = 0; round < rounds_finished; ++round) scheduler_->note_round_finished();
  for (const Receipt& receipt : values_in<Receipt>(stream_.to_root)) scheduler_->hear(receipt, duration());
  stream_.to_root.clear();
  Batch batch = scheduler_->next_batch(duration());
  slow_nodes_.check(scheduler_->readers(), {duration(), transfers_.done_bytes(), total_bytes_},
                    batch.notices);
  if (!batch.empty()) stream_.send_down(pack_batch(batch), batch.is_last);
}

void Pipeline::follow_batches() {
  while (!stream_.from_root.empty()) {
    const Batch batch = unpack_batch(stream_.from_root.front());
    if (batch.lists > retired_lists_ + works_.size()) return;
    stream_.from_root.pop_front();
    job_.wake();
    for (const Shipment& shipment : batch.shipments) transfers_.add(shipment, work_of(shipment.order));
    for (const Notice& notice : batch.notices) follow(notice);
    for (const Order& order : batch.orders) {
      if (order.reader == exchange_.node()) orders_.add(order, work_of(order));
    }
    for (; retired_lists_ < batch.retired_lists; ++retired_lists_) works_.pop_front();
  }
}

void Pipeline::follow(const Notice& notice) {
  if (notice.kind == Notice::Kind::probe_links) return link_probe_.start();
  // The ranks agree on a drop over the very links that the rounds keep full, and must then complete those.
  if (notice.kind == Notice::Kind::drop_for_nic || notice.kind == Notice::Kind::drop_for_disk)
    transfers_.hold();
  if (notice.node != exchange_.node()) return;
  const auto drop_out = [&](std::string_view part) {
    const std::string text = fmt::format("its {} is so slow that the run would take {:.1f} times as long",
                                         part, std::min(notice.slowdown, 999.9));
    job_.failure().record(Exit::destination, text, Blame::slow_node);
  };
  switch (notice.kind) {
    case Notice::Kind::withdraw: return orders_.withdraw(notice.order);
    case Notice::Kind::recall: return orders_.recall();
    case Notice::Kind::give_up: return job_.failure().capture([&] { orders_.give_up(notice.order); });
    case Notice::Kind::drop_for_nic: return drop_out("NIC");
    case Notice::Kind::drop_for_disk: return drop_out("disk");
    case Notice::Kind::probe_links: return;
  }
}

void Pipeline::keep_work() {
  for (const auto& [id, slot] : orders_.ready()) {
    if (!slot->order.is_forwarded) start_writing(job_, slot);
  }
}

bool Pipeline::drain() {
  if (scheduler_ && !stream_.has_ended()) stream_.send_down(pack_batch({.is_last = true}), true);
  Backoff backoff;
  while (!stream_.is_closed() || !link_probe_.is_idle() || !stream_.from_root.empty()) {
    stream_.poll();
    follow_batches();
    link_probe_.poll();
    backoff.pause();
  }
  const std::uint64_t most_started = exchange_.comm->reduced(transfers_.rounds_started(), Reduce::max);
  if (exchange_.transport->abandon()) return false;
  transfers_.complete_rounds(most_started);
  return true;
}

}  // namespace datastage
