#include "datastage/source/daos/container.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

namespace datastage {

DaosContainer::DaosContainer(const DaosUri& uri) : prefix_{uri.prefix()} {
  Dfs* dfs = nullptr;
  check(libdfs_.connect(uri.pool.c_str(), nullptr, uri.container.c_str(), O_RDONLY, nullptr, &dfs),
        "connect to the POSIX container", "");
  dfs_.reset(dfs);
}

DaosContainer::DaosContainer(const DaosUri& uri, std::string ticket) : prefix_{uri.prefix()} {
  Dfs* dfs = nullptr;
  check(libdfs_.global2local_all(O_RDONLY, {ticket.data(), ticket.size(), ticket.size()}, &dfs),
        "join the connection to", "");
  dfs_.reset(dfs);
}

std::string DaosContainer::ticket() const {
  DaosBuffer buffer{};  // Without data, the call sets the capacity that it needs.
  check(libdfs_.local2global_all(dfs_.get(), &buffer), "share the connection to", "");
  std::string ticket(buffer.capacity, '\0');
  buffer = {ticket.data(), ticket.size(), ticket.size()};
  check(libdfs_.local2global_all(dfs_.get(), &buffer), "share the connection to", "");
  return ticket;
}

DaosEntry DaosContainer::root() const {
  DfsObject* object = nullptr;
  mode_t mode = 0;
  check(libdfs_.lookup(dfs_.get(), "/", O_RDONLY, &object, &mode, nullptr), "look up", "/");
  return {.object = {object, libdfs_.release}, .mode = mode};
}

DaosEntry DaosContainer::child(const DaosEntry& directory, const std::string& name, Status* status) const {
  DaosEntry entry{.object = {nullptr, libdfs_.release}, .path = directory.path + '/' + name};
  if (name.size() > NAME_MAX) throw error("look up", entry.path, ENAMETOOLONG);  // libdfs says EINVAL.

  DfsObject* object = nullptr;
  struct stat raw {};
  check(libdfs_.lookup_rel(dfs_.get(), directory.object.get(), name.c_str(), O_RDONLY | O_NOFOLLOW, &object,
                           &entry.mode, status != nullptr ? &raw : nullptr),
        "look up", entry.path);
  entry.object.reset(object);
  if (status != nullptr) *status = identified(raw, entry);
  return entry;
}

Status DaosContainer::status(const DaosEntry& entry) const {
  struct stat raw {};
  check(libdfs_.ostat(dfs_.get(), entry.object.get(), &raw), "stat", entry.path);
  return identified(raw, entry);
}

// libdfs leaves st_ino zero. The low word of an object ID counts ranges, and the lower half of the high
// word counts within a range; the rest describes the layout.
Status DaosContainer::identified(const struct stat& raw, const DaosEntry& entry) const {
  DaosObjectId id{};
  check(libdfs_.obj2id(entry.object.get(), &id), "identify", entry.path);
  Status status = status_from(raw);
  status.inode = (id.low << 32U) | static_cast<std::uint32_t>(id.high);
  return status;
}

std::string DaosContainer::target(const DaosEntry& link) const {
  std::uint64_t bytes = 0;  // Counts the final NUL.
  check(libdfs_.get_symlink_value(link.object.get(), nullptr, &bytes), "read link", link.path);
  std::string target(bytes - 1, '\0');
  check(libdfs_.get_symlink_value(link.object.get(), target.data(), &bytes), "read link", link.path);
  return target;
}

std::optional<std::string> DaosContainer::junction(const DaosEntry& directory) const {
  std::array<char, daos_junction_max_bytes + 1> value{};
  std::uint64_t bytes = daos_junction_max_bytes;
  const int code =
      libdfs_.getxattr(dfs_.get(), directory.object.get(), daos_junction_attribute, value.data(), &bytes);
  if (code == ENODATA) return std::nullopt;
  check(code, "list", directory.path);
  return value.data();
}

std::size_t DaosContainer::read(const DaosEntry& file, std::span<std::byte> into,
                                std::uint64_t offset) const {
  DaosBuffer buffer{into.data(), into.size(), into.size()};
  DaosBufferList list{.count = 1, .count_out = 0, .buffers = &buffer};
  std::uint64_t count = 0;
  check(libdfs_.read(dfs_.get(), file.object.get(), &list, offset, &count, nullptr), "read", file.path);
  return count;
}

std::vector<DaosAnchor> DaosContainer::parts(const DaosEntry& directory) const {
  std::uint32_t count = 0;  // Zero asks for the directory's own number of parts, the only one DAOS accepts.
  check(libdfs_.obj_anchor_split(directory.object.get(), &count, nullptr), "list", directory.path);
  std::vector<DaosAnchor> anchors(count);
  check(libdfs_.obj_anchor_split(directory.object.get(), &count, anchors.data()), "list", directory.path);
  return anchors;
}

std::span<dirent> DaosContainer::next_page(const DaosEntry& directory, DaosAnchor& anchor,
                                           std::span<dirent> page) const {
  auto count = static_cast<std::uint32_t>(page.size());
  check(libdfs_.readdir(dfs_.get(), directory.object.get(), &anchor, &count, page.data()), "list",
        directory.path);
  return page.first(count);
}

Error DaosContainer::error(std::string_view operation, const std::string& path, int code) const {
  return io_error(Exit::source, operation, prefix_ + path, code);
}

void DaosContainer::check(int code, std::string_view operation, const std::string& path) const {
  if (code != 0) throw error(operation, path, code);
}

}  // namespace datastage
