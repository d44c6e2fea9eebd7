#include "datastage/counters/sampler.hpp"

#include "datastage/sys/activity.hpp"

namespace datastage {

Sampler::Sampler(std::vector<PortCounter> counters, Clock::time_point origin, std::size_t most_samples)
    : counters_{std::move(counters)}, origin_{origin}, most_samples_{most_samples}, readings_{read()} {
  if (most_samples > 2) thread_ = std::jthread{[this](const std::stop_token& stop) { keep_sampling(stop); }};
}

Sampler::Reading Sampler::read() const {
  const Activity::Unwatched unwatched;
  Reading reading{since(origin_)};
  for (const PortCounter& counter : counters_) reading.ports.push_back(counter.read());
  return reading;
}

void Sampler::keep_sampling(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  std::chrono::milliseconds interval{100};
  while (!stopped_.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    readings_.push_back(read());
    if (readings_.size() < most_samples_) continue;
    // Counts are cumulative, so dropping every other reading loses detail but no bytes.
    for (std::size_t at = 1; 2 * at < readings_.size(); ++at) readings_[at] = std::move(readings_[2 * at]);
    readings_.resize((readings_.size() + 1) / 2);
    interval *= 2;
  }
}

Samples Sampler::samples_of(std::size_t port, const std::vector<Reading>& readings) {
  Samples samples;
  PortBytes total;
  std::optional<PortBytes> previous = readings.front().ports[port];
  for (const Reading& reading : readings) {
    const auto added = bytes_between(previous, reading.ports[port]);
    if (!added) return {};
    total.tx += added->tx;
    total.rx += added->rx;
    samples.seconds.push_back(reading.time.count());
    samples.tx_bytes.push_back(total.tx);
    samples.rx_bytes.push_back(total.rx);
    previous = reading.ports[port];
  }
  return samples;
}

std::vector<PortHistory> Sampler::history() {
  std::unique_lock lock{mutex_};
  std::vector<Reading> readings = readings_;
  lock.unlock();
  readings.push_back(read());

  std::vector<PortHistory> histories;
  for (std::size_t port = 0; port < counters_.size(); ++port) {
    histories.push_back({counters_[port].port(), samples_of(port, readings)});
  }
  return histories;
}

}  // namespace datastage
