#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <vector>

#include "datastage/engine/run_stats.hpp"
#include "datastage/job/job.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/unpack/unpacked_files.hpp"

namespace datastage {

/// Collects the content of members in batches, and has the job's writers write those while one thread goes on
/// reading the archive. It is for that thread.
class MemberWriter {
 public:
  /// The most that buffer_for() gives, which is all of a small file.
  static constexpr std::uint64_t batch_bytes = small_file_bytes;

  MemberWriter(Job& job, UnpackedFiles& files, ByteCounts& counts, std::uint64_t memory_bytes);
  MemberWriter(const MemberWriter&) = delete;
  MemberWriter& operator=(const MemberWriter&) = delete;
  /// Waits for the writes that have begun.
  ~MemberWriter();

  /// Throws Error unless there is room for an entry that is made only after the stream.
  void reserve_inode();

  /// Returns false if the file must be left for later, and throws Error, as UnpackedFiles::make_room() does.
  [[nodiscard]] bool begin_file(OwnedEntry entry, UnpackedFile& file);

  /// The caller fills this with those bytes of the file before its next call.
  [[nodiscard]] std::span<std::byte> buffer_for(Range bytes);

  /// Calls `note` on this thread once all that came before is written, unless a later note supersedes it.
  void after_writes(std::function<void()> note) { open_.note = std::move(note); }

  /// Waits for all writes, and throws what they have thrown.
  void flush();

 private:
  struct Write {
    std::shared_ptr<const OwnedEntry> entry;
    UnpackedFile* file = nullptr;
    std::span<const std::byte> content;
    std::uint64_t offset = 0;
  };

  struct Batch {
    std::span<std::byte> buffer;
    std::uint64_t used_bytes = 0;
    std::vector<Write> writes;
    std::function<void()> note;
    std::future<void> written;
  };

  bool take_room(Room needed);
  void submit();
  void retire_oldest();

  Job& job_;
  UnpackedFiles& files_;
  ByteCounts& counts_;
  Mapping memory_;
  std::vector<std::span<std::byte>> free_buffers_;
  Batch open_;
  std::deque<Batch> submitted_;

  std::shared_ptr<const OwnedEntry> entry_;
  UnpackedFile* file_ = nullptr;

  Room credit_;  ///< What may be taken before the free room is looked at again.
  std::uint64_t reserved_inodes_ = 0;
  bool is_full_ = false;
};

}  // namespace datastage
