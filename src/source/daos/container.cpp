#include "datastage/source/daos/container.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

#include "datastage/sys/activity.hpp"

namespace datastage {

DaosContainer::DaosContainer(const DaosUri& uri) : prefix_{uri.prefix()} {
  Dfs* dfs = nullptr;
  call("connect to the POSIX container", "", [&] {
    return libdfs_.connect(uri.pool.c_str(), nullptr, uri.container.c_str(), O_RDONLY, nullptr, &dfs);
  });
  dfs_.reset(dfs);
}

DaosContainer::DaosContainer(const DaosUri& uri, std::string ticket) : prefix_{uri.prefix()} {
  Dfs* dfs = nullptr;
  call("join the connection to", "", [&] {
    return libdfs_.global2local_all(O_RDONLY, {ticket.data(), ticket.size(), ticket.size()}, &dfs);
  });
  dfs_.reset(dfs);
}

std::string DaosContainer::ticket() const {
  DaosBuffer buffer{};  // Without data, the call sets the capacity that it needs.
  call("share the connection to", "", [&] { return libdfs_.local2global_all(dfs_.get(), &buffer); });
  std::string ticket(buffer.capacity, '\0');
  buffer = {ticket.data(), ticket.size(), ticket.size()};
  call("share the connection to", "", [&] { return libdfs_.local2global_all(dfs_.get(), &buffer); });
  return ticket;
}

DaosEntry DaosContainer::root() const {
  DfsObject* object = nullptr;
  mode_t mode = 0;
  call("look up", "/", [&] { return libdfs_.lookup(dfs_.get(), "/", O_RDONLY, &object, &mode, nullptr); });
  return {.object = {object, libdfs_.release}, .mode = mode};
}

DaosEntry DaosContainer::child(const DaosEntry& directory, const std::string& name, Status* status) const {
  DaosEntry entry{.object = {nullptr, libdfs_.release}, .path = directory.path + '/' + name};
  if (name.size() > NAME_MAX) throw error("look up", entry.path, ENAMETOOLONG);  // libdfs says EINVAL.

  DfsObject* object = nullptr;
  struct stat raw {};
  call("look up", entry.path, [&] {
    return libdfs_.lookup_rel(dfs_.get(), directory.object.get(), name.c_str(), O_RDONLY | O_NOFOLLOW,
                              &object, &entry.mode, status != nullptr ? &raw : nullptr);
  });
  entry.object.reset(object);
  if (status != nullptr) *status = identified(raw, entry);
  return entry;
}

Status DaosContainer::status(const DaosEntry& entry) const {
  struct stat raw {};
  call("stat", entry.path, [&] { return libdfs_.ostat(dfs_.get(), entry.object.get(), &raw); });
  return identified(raw, entry);
}

// libdfs leaves st_ino zero. The low word of an object ID counts ranges, and the lower half of the high
// word counts within a range; the rest describes the layout.
Status DaosContainer::identified(const struct stat& raw, const DaosEntry& entry) const {
  DaosObjectId id{};
  call("identify", entry.path, [&] { return libdfs_.obj2id(entry.object.get(), &id); });
  return {.kind = kind_of(raw.st_mode),
          .mode = static_cast<std::uint16_t>(raw.st_mode & ALLPERMS),
          .owner = raw.st_uid,
          .group = raw.st_gid,
          .size = static_cast<std::uint64_t>(raw.st_size),
          .allocated_bytes = static_cast<std::uint64_t>(raw.st_blocks) * S_BLKSIZE,
          .inode = (id.low << 32U) | static_cast<std::uint32_t>(id.high),
          .mtime = {raw.st_mtim.tv_sec, raw.st_mtim.tv_nsec},
          .ctime = {raw.st_ctim.tv_sec, raw.st_ctim.tv_nsec}};
}

std::string DaosContainer::target(const DaosEntry& link) const {
  std::uint64_t bytes = 0;  // Counts the final NUL.
  call("read link", link.path, [&] { return libdfs_.get_symlink_value(link.object.get(), nullptr, &bytes); });
  std::string target(bytes - 1, '\0');
  call("read link", link.path,
       [&] { return libdfs_.get_symlink_value(link.object.get(), target.data(), &bytes); });
  return target;
}

std::optional<std::string> DaosContainer::junction(const DaosEntry& directory) const {
  std::array<char, daos_junction_max_bytes + 1> value{};
  std::uint64_t bytes = daos_junction_max_bytes;
  bool exists = false;
  call("list", directory.path, [&] {
    const int code =
        libdfs_.getxattr(dfs_.get(), directory.object.get(), daos_junction_attribute, value.data(), &bytes);
    exists = code != ENODATA;
    return exists ? code : 0;
  });
  return exists ? std::optional<std::string>{value.data()} : std::nullopt;
}

std::size_t DaosContainer::read(const DaosEntry& file, std::span<std::byte> into,
                                std::uint64_t offset) const {
  DaosBuffer buffer{into.data(), into.size(), into.size()};
  DaosBufferList list{.count = 1, .count_out = 0, .buffers = &buffer};
  std::uint64_t count = 0;
  call("read", file.path,
       [&] { return libdfs_.read(dfs_.get(), file.object.get(), &list, offset, &count, nullptr); });
  return count;
}

std::vector<DaosAnchor> DaosContainer::parts(const DaosEntry& directory) const {
  std::uint32_t count = 0;  // Zero asks for the directory's own number of parts, the only one DAOS accepts.
  call("list", directory.path,
       [&] { return libdfs_.obj_anchor_split(directory.object.get(), &count, nullptr); });
  std::vector<DaosAnchor> anchors(count);
  call("list", directory.path,
       [&] { return libdfs_.obj_anchor_split(directory.object.get(), &count, anchors.data()); });
  return anchors;
}

std::span<dirent> DaosContainer::next_page(const DaosEntry& directory, DaosAnchor& anchor,
                                           std::span<dirent> page) const {
  auto count = static_cast<std::uint32_t>(page.size());
  call("list", directory.path,
       [&] { return libdfs_.readdir(dfs_.get(), directory.object.get(), &anchor, &count, page.data()); });
  return page.first(count);
}

Error DaosContainer::error(std::string_view operation, const std::string& path, int code) const {
  return io_error(Exit::source, operation, prefix_ + path, code);
}

void DaosContainer::call(std::string_view operation, const std::string& path,
                         const std::function<int()>& request) const {
  const std::string location = prefix_ + path;
  const Activity activity{operation, location, {}, Exit::source};
  if (const int code = request()) throw error(operation, path, code);
}

}  // namespace datastage
