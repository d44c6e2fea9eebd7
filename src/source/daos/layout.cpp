#include "datastage/source/daos/layout.hpp"

#include <algorithm>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

Timestamp time_of_epoch(const Libdfs& library, std::uint64_t epoch) {
  timespec time{};
  ensure(library.d_hlc2timespec(epoch, &time) == 0, "each epoch of DAOS is a time");
  return {time.tv_sec, time.tv_nsec};
}

}  // namespace

DfsInode DfsInode::parse(std::string_view stored) {
  DfsInode inode;
  std::uint32_t object_class = 0;
  Unpacker unpack{stored};
  unpack(inode.mode, inode.id, inode.mtime.seconds, inode.ctime.seconds, inode.chunk_bytes, object_class);
  unpack(inode.mtime.nanoseconds, inode.ctime.nanoseconds, inode.owner, inode.group);
  unpack(inode.link_bytes, inode.write_before_mtime);
  ensure(unpack.empty(), "a stored inode has no further fields");
  return inode;
}

Status DfsInode::status(const Libdfs& library, DaosArrayStatus object) const {
  const std::uint64_t size = S_ISLNK(mode) ? link_bytes : object.size;
  // The low word of an ID counts ranges, and the lower half of the high word counts within a range. The rest
  // describes the object's class.
  Status status{.kind = kind_of(mode),
                .mode = static_cast<std::uint16_t>(mode & ALLPERMS),
                .owner = owner,
                .group = group,
                .size = size,
                .allocated_bytes = size,
                .inode = (id.low << 32U) | static_cast<std::uint32_t>(id.high),
                .mtime = mtime,
                .ctime = ctime};
  if (object.last_write == 0) return status;

  // A write leaves the inode alone, so the stored mtime holds only if nothing was written after it was set.
  const Timestamp written = time_of_epoch(library, object.last_write);
  status.ctime = std::max(ctime, written);
  if (written != time_of_epoch(library, write_before_mtime)) status.mtime = written;
  return status;
}

}  // namespace datastage
