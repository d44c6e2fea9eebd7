#include "datastage/unpack/member_writer.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "datastage/engine/source_reader.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t most_batches = 32;
constexpr std::size_t most_writes_per_batch = 128;

/// While the disk has several times this much free, it is not asked again until this much has been taken.
constexpr Room room_per_look{.bytes = 32_MiB, .inodes = 4096};
constexpr std::uint64_t looks_of_margin = 4;

}  // namespace

MemberWriter::MemberWriter(Job& job, UnpackedFiles& files, ByteCounts& counts, std::uint64_t memory_bytes)
    : job_{job},
      files_{files},
      counts_{counts},
      memory_{std::clamp<std::uint64_t>(memory_bytes / batch_bytes, 1, most_batches) * batch_bytes} {
  for (auto rest = memory_.bytes(); !rest.empty(); rest = rest.first(rest.size() - batch_bytes))
    free_buffers_.push_back(rest.last(batch_bytes));
}

MemberWriter::~MemberWriter() {
  for (const Batch& batch : submitted_) batch.written.wait();
}

bool MemberWriter::take_room(Room needed) {
  if (is_full_) return false;
  if (needed.bytes <= credit_.bytes && needed.inodes <= credit_.inodes) {
    credit_ = credit_.less(needed);
    return true;
  }
  needed.inodes += reserved_inodes_;
  credit_ = room_per_look;
  if (files_.has_room(
          {needed.bytes + looks_of_margin * credit_.bytes, needed.inodes + looks_of_margin * credit_.inodes}))
    return true;

  // Near the limit, only what has been written counts exactly.
  credit_ = {};
  flush();
  is_full_ = !files_.make_room(needed);
  return !is_full_;
}

void MemberWriter::reserve_inode() {
  take_room({.inodes = 1});
  ++reserved_inodes_;
}

bool MemberWriter::begin_file(OwnedEntry entry, UnpackedFile& file) {
  Room needed;
  needed.add(*entry);
  if (!take_room(needed)) return false;
  if (!entry->is_small()) files_.create(*entry, file);
  entry_ = std::make_shared<const OwnedEntry>(std::move(entry));
  file_ = &file;
  return true;
}

std::span<std::byte> MemberWriter::buffer_for(Range bytes) {
  const Entry& entry = **entry_;
  const std::uint64_t padded_bytes = padded_size(entry, bytes);
  const auto start = [&] {
    return entry.is_small() ? open_.used_bytes : round_up(open_.used_bytes, page_bytes);
  };
  if (start() + padded_bytes > batch_bytes || open_.writes.size() == most_writes_per_batch) submit();

  if (open_.buffer.empty()) {
    const auto is_written = [](const Batch& batch) {
      return batch.written.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
    };
    while (free_buffers_.empty() || (!submitted_.empty() && is_written(submitted_.front()))) retire_oldest();
    open_.buffer = free_buffers_.back();
    free_buffers_.pop_back();
  }

  const std::span<std::byte> content = open_.buffer.subspan(start(), padded_bytes);
  std::ranges::fill(content.subspan(bytes.size()), std::byte{});
  open_.used_bytes = start() + padded_bytes;
  open_.writes.push_back({entry_, file_, content, bytes.begin});
  counts_.written += bytes.size();
  return content.first(bytes.size());
}

void MemberWriter::submit() {
  if (open_.buffer.empty()) return;
  const auto task =
      std::make_shared<std::packaged_task<void()>>([&files = files_, writes = std::move(open_.writes)] {
        for (const Write& write : writes) {
          const Entry& entry = **write.entry;
          if (entry.is_small()) {
            files.write_whole(entry, write.content, *write.file);
          } else {
            files.write_part(entry, write.content, write.offset, *write.file);
          }
        }
      });
  open_.written = task->get_future();
  job_.workers().writers.submit([task] { (*task)(); });
  submitted_.push_back(std::exchange(open_, {}));
}

void MemberWriter::retire_oldest() {
  Batch batch = std::move(submitted_.front());
  submitted_.pop_front();
  batch.written.get();
  free_buffers_.push_back(batch.buffer);
  if (batch.note) batch.note();
}

void MemberWriter::flush() {
  submit();
  while (!submitted_.empty()) retire_oldest();
  if (const auto note = std::exchange(open_.note, {})) note();
}

}  // namespace datastage
