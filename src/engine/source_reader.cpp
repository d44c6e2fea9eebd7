#include "datastage/engine/source_reader.hpp"

#include <thread>
#include <utility>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

/// The slowest storage whose single reads still end within the timeout, in bytes per second.
constexpr double slowest_read_rate = 64_KiB;
/// Longer than a tick of the clock that stamps files.
constexpr std::chrono::milliseconds fine_tick{20};
constexpr std::chrono::milliseconds coarse_tick{1020};
constexpr std::size_t most_files_per_batch = 64;

}  // namespace

SourceReader::SourceReader(const Dataset& dataset, std::uint64_t read_bytes, Seconds timeout)
    : dataset_{dataset},
      call_bytes_{
          round_up(std::min(read_bytes, static_cast<std::uint64_t>(timeout.count() * slowest_read_rate) + 1),
                   page_bytes)} {}

// A rank's consecutive pieces are mostly of one large file, and each open is a request to a metadata server.
std::shared_ptr<SourceFile> SourceReader::open(const Entry& entry, const std::string& path) {
  if (entry.is_small()) return dataset_.source->open(path, Caching::buffered);
  if (const std::lock_guard lock{mutex_}; last_entry_ == &entry) return last_file_;
  std::shared_ptr<SourceFile> file = dataset_.source->open(path, Caching::direct);
  std::shared_ptr<SourceFile> closed_after_unlocking = file;
  const std::lock_guard lock{mutex_};
  last_entry_ = &entry;
  last_file_.swap(closed_after_unlocking);
  return file;
}

// A write within the tick of the ctime that the walk saw leaves no trace, so the read must come after it.
void SourceReader::wait_for_tick(const Entry& entry) const {
  if (!entry.is_recent) return;
  std::this_thread::sleep_until(walk_end_.load() + (entry.has_coarse_clock ? coarse_tick : fine_tick));
}

std::span<const std::byte> SourceReader::read(const Entry& entry, Range bytes, std::span<std::byte> buffer) {
  const std::string path = source_path(dataset_.operands, entry);
  wait_for_tick(entry);
  const auto file = open(entry, path);
  buffer = buffer.first(padded_size(entry, bytes));
  std::size_t done = 0;
  for (bool more = true; more && done < buffer.size();) {
    const auto part = buffer.subspan(done, std::min(call_bytes_, buffer.size() - done));
    const std::size_t count = file->read(part, bytes.begin + done);
    more = count == part.size();
    done += count;
  }
  require_unchanged(*file, dataset_.source->prefix() + path, entry.version.state, entry.size, bytes, done);
  std::ranges::fill(buffer.subspan(done), std::byte{});
  if (entry.has_lagging_times) {
    const std::lock_guard lock{mutex_};
    unconfirmed_.insert(&entry);
    last_unconfirmed_read_ = Clock::now();
  }
  return buffer.first(done);
}

void SourceReader::read_all(std::span<const Part> parts, const VisitContent& visit) {
  const bool takes_batches = dataset_.source->batch_reader() != nullptr;
  std::vector<std::size_t> batch;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const Part& part = parts[index];
    if (takes_batches && part.entry.is_small()) {
      batch.push_back(index);
    } else {
      visit(index, read(part.entry, part.bytes, part.buffer));
    }
    if (batch.size() == most_files_per_batch) read_batch(parts, std::exchange(batch, {}), visit);
  }
  if (!batch.empty()) read_batch(parts, batch, visit);
}

void SourceReader::read_batch(std::span<const Part> parts, std::span<const std::size_t> indices,
                              const VisitContent& visit) {
  std::vector<BatchReader::Read> reads;
  for (const std::size_t index : indices) {
    const Part& part = parts[index];
    ensure(!part.entry.has_lagging_times, "a source that reads in batches shows writes at once");
    wait_for_tick(part.entry);
    reads.push_back(
        {source_path(dataset_.operands, part.entry), part.bytes.begin, part.buffer.first(part.bytes.size())});
  }
  dataset_.source->batch_reader()->read(reads);
  for (std::size_t at = 0; at < reads.size(); ++at) {
    const std::string location = dataset_.source->prefix() + reads[at].path;
    const bool is_same_version =
        state_of(location, reads[at].status) == parts[indices[at]].entry.version.state;
    if (!is_same_version || reads[at].count < reads[at].into.size()) throw changed_while_read(location);
    visit(indices[at], reads[at].into);
  }
}

void SourceReader::check_lagging_times(ThreadPool& threads) {
  std::unique_lock lock{mutex_};
  const std::vector<const Entry*> entries{unconfirmed_.begin(), unconfirmed_.end()};
  unconfirmed_.clear();
  const auto last_read = last_unconfirmed_read_;
  lock.unlock();
  if (entries.empty()) return;
  std::this_thread::sleep_until(last_read + longest_time_lag);
  threads.for_each(entries.size(), [&](std::size_t index) {
    const std::string path = source_path(dataset_.operands, *entries[index]);
    const std::string location = dataset_.source->prefix() + path;
    if (state_of(location, dataset_.source->status(path)) != entries[index]->version.state) {
      throw changed_while_read(location);
    }
  });
}

}  // namespace datastage
