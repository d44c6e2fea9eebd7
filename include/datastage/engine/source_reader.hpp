#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "datastage/model/share.hpp"
#include "datastage/sink/tree.hpp"
#include "datastage/sys/clock.hpp"
#include "datastage/sys/thread_pool.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// How many bytes of a buffer a range of a file takes: whole pages if the file is large.
[[nodiscard]] inline std::uint64_t padded_size(const Entry& entry, Range bytes) {
  return entry.is_small() ? bytes.size() : round_up(bytes.size(), page_bytes);
}

/// Reads from shared storage. Threads may share it.
class SourceReader {
 public:
  SourceReader(const Dataset& dataset, std::uint64_t read_bytes, Seconds timeout);

  /// No file that had changed recently is read before this.
  void note_end_of_walk() { walk_end_ = Clock::now(); }

  /// Reads to the start of `buffer`, which has room for padded_size() and for a large file starts on a page.
  /// Returns the content. Throws Error if the file is no longer what the walk saw.
  std::span<const std::byte> read(const Entry& entry, Range bytes, std::span<std::byte> buffer);
  /// The arguments of a read().
  struct Part {
    const Entry& entry;
    Range bytes;
    std::span<std::byte> buffer;
  };
  using VisitContent = std::function<void(std::size_t index, std::span<const std::byte> content)>;
  /// As read() for each part, in any order. Small files are read together where the source can.
  void read_all(std::span<const Part> parts, const VisitContent& visit);
  /// After the last read. Checks those files again whose times may not have shown a write yet.
  void check_lagging_times(ThreadPool& threads);

 private:
  void wait_for_tick(const Entry& entry) const;
  void read_batch(std::span<const Part> parts, std::span<const std::size_t> indices,
                  const VisitContent& visit);
  [[nodiscard]] std::shared_ptr<SourceFile> open(const Entry& entry, const std::string& path);

  const Dataset& dataset_;
  std::atomic<Clock::time_point> walk_end_{};
  std::uint64_t call_bytes_;
  std::mutex mutex_;
  const Entry* last_entry_ = nullptr;
  std::shared_ptr<SourceFile> last_file_;
  std::set<const Entry*> unconfirmed_;
  Clock::time_point last_unconfirmed_read_;
};

}  // namespace datastage
