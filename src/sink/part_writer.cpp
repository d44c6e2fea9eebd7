#include "datastage/sink/part_writer.hpp"

#include <linux/aio_abi.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "datastage/sink/room.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// A shorter hole between two writes saves less than the second write costs.
constexpr std::uint64_t shortest_hole_bytes = 64_KiB;

/// Before Linux 6.3, ext4 locks a file against all other writers for a direct write to blocks that hold no
/// data yet. pwrite() keeps the lock until the disk has answered, but io_submit() only while it submits.
bool has_writers_take_turns(const struct statfs& file_system) {
  utsname kernel{};
  uname(&kernel);
  return file_system.f_type == EXT4_SUPER_MAGIC && strverscmp(kernel.release, "6.3") < 0;
}

/// The kernel's context for one asynchronous write at a time. The C library has no wrappers for these calls.
class AioContext {
 public:
  AioContext() { syscall(SYS_io_setup, 1, &context_); }
  AioContext(const AioContext&) = delete;
  AioContext& operator=(const AioContext&) = delete;
  ~AioContext() {
    if (context_ != 0) syscall(SYS_io_destroy, context_);
  }

  /// Submits a write and waits for it. Returns how many bytes were written, which is 0 after any failure.
  [[nodiscard]] std::int64_t write(int descriptor, std::span<const std::byte> bytes,
                                   std::uint64_t offset) const {
    iocb request{};
    request.aio_lio_opcode = IOCB_CMD_PWRITE;
    request.aio_fildes = descriptor;
    request.aio_buf = reinterpret_cast<std::uintptr_t>(bytes.data());
    request.aio_nbytes = bytes.size();
    request.aio_offset = static_cast<std::int64_t>(offset);
    const std::array requests{&request};
    if (context_ == 0 || syscall(SYS_io_submit, context_, 1L, requests.data()) != 1) return 0;

    io_event completion{};
    while (syscall(SYS_io_getevents, context_, 1L, 1L, &completion, nullptr) != 1) {
      ensure(errno == EINTR, "only a signal ends the wait for a write");
    }
    return std::max<std::int64_t>(completion.res, 0);
  }

 private:
  aio_context_t context_ = 0;  ///< Stays 0 where the kernel has no more to give.
};

}  // namespace

PartWriter::PartWriter(const File& directory) {
  const struct statfs file_system = directory.file_system();
  // btrfs compresses neither what is written directly nor a file that was reserved.
  bypasses_cache_ = !lives_in_memory(directory) && file_system.f_type != BTRFS_SUPER_MAGIC;
  submits_writes_ = bypasses_cache_ && has_writers_take_turns(file_system);
}

void PartWriter::write(const File& file, std::span<const std::byte> content, std::uint64_t offset) const {
  std::size_t done = 0;
  if (submits_writes_) {
    thread_local const AioContext context;
    done = file.call("write", {}, [&](int descriptor) { return context.write(descriptor, content, offset); });
  }
  // If the write above failed, this one meets the failure again, and gets round it or reports it.
  file.write(content.subspan(done), offset + done);
}

void PartWriter::write_around_zeros(const File& file, std::span<const std::byte> content,
                                    std::uint64_t offset) const {
  ensure(content.size() % page_bytes == 0, "the parts of a sparse file are padded to whole pages");
  Range pending;
  const auto write_pending = [&] {
    if (pending.size() > 0)
      write(file, content.subspan(pending.begin, pending.size()), offset + pending.begin);
  };
  for (std::size_t at = 0; at < content.size(); at += page_bytes) {
    const bool is_zero =
        content[at] == std::byte{} && std::memcmp(&content[at], &content[at + 1], page_bytes - 1) == 0;
    if (is_zero) continue;
    if (pending.size() == 0 || at - pending.end >= shortest_hole_bytes) {
      write_pending();
      pending.begin = at;
    }
    pending.end = at + page_bytes;
  }
  write_pending();
}

}  // namespace datastage
