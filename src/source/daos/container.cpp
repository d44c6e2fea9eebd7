#include "datastage/source/daos/container.hpp"

#include <fmt/core.h>

#include <climits>
#include <deque>
#include <new>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t default_dfs_chunk_bytes = 1_MiB;
constexpr DaosLookup::Key inode_key{dfs_key::inode, DfsInode::stored_bytes};
constexpr DaosLookup::Key junction_key{dfs_key::junction, 170};  // DUNS_MAX_XATTR_LEN
constexpr std::uint32_t daos_page_names = 1024;
constexpr std::size_t daos_page_bytes = 32_KiB;

std::optional<std::string> connection_in(const std::optional<std::string>& ticket) {
  std::optional<std::string> connection;
  if (ticket) Unpacker{*ticket}(connection.emplace());
  return connection;
}

std::string daos_path(const DaosEntry& directory, std::string_view name) {
  return fmt::format("{}/{}", directory.path, name);
}

}  // namespace

DaosContainer::DaosContainer(const DaosUri& uri, const std::optional<std::string>& ticket)
    : connection_{uri, connection_in(ticket)} {
  if (ticket) {
    std::string_view connection;
    Unpacker{*ticket}(connection, superblock_);
  } else {
    superblock_ = read_superblock();
  }
}

std::string DaosContainer::ticket() const { return packed(connection_.ticket(), superblock_); }

DaosContainer::Superblock DaosContainer::read_superblock() const {
  const std::unique_ptr<DaosProperties, decltype(&daos_prop_free)> properties{library_.daos_prop_alloc(1),
                                                                              library_.daos_prop_free};
  if (!properties) throw std::bad_alloc{};
  properties->entries->type = DaosProperty::roots;
  const auto query = [&](DaosEvent* event) {
    return library_.daos_cont_query(connection_.container(), nullptr, properties.get(), event);
  };
  connection_.run("query", {"", query});
  const auto* const roots = static_cast<const DaosObjectId*>(properties->entries->value);
  Superblock superblock{.id = roots[0], .root = roots[1]};

  const DaosObject object = open_object(superblock.id, "");
  DaosLookup lookup{dfs_key::superblock,
                    {{dfs_key::layout_version, sizeof dfs_layout_version},
                     {dfs_key::chunk_bytes, sizeof superblock.chunk_bytes}}};
  connection_.run("query", lookup_request(object, "", lookup));
  if (lookup.value(0) != packed(dfs_layout_version)) {
    throw Error{Exit::usage,
                fmt::format("{} has a newer layout than those of DAOS 2.4 to 2.8; give the path of "
                            "a dfuse mount",
                            quote(connection_.prefix()))};
  }
  if (!lookup.value(1).empty()) Unpacker{lookup.value(1)}(superblock.chunk_bytes);
  if (superblock.chunk_bytes == 0) superblock.chunk_bytes = default_dfs_chunk_bytes;
  return superblock;
}

DaosRequest DaosContainer::lookup_request(const DaosObject& parent, std::string_view path,
                                          DaosLookup& lookup) const {
  if (name_of(path).size() > NAME_MAX) throw connection_.error("look up", path, ENAMETOOLONG);
  return {path, lookup.start(library_, parent.handle())};
}

DaosRequest DaosContainer::status_request(const DaosEntry& entry, DaosArrayStatus& object) const {
  const auto start = [this, &entry, &object](DaosEvent* event) {
    const DaosHandle handle = entry.object.handle();
    if (S_ISREG(entry.inode.mode)) return library_.daos_array_stat(handle, daos_latest, &object, event);
    return library_.daos_obj_query_max_epoch(handle, daos_latest, &object.last_write, event);
  };
  return {entry.path, start};
}

DaosObject DaosContainer::open_object(DaosObjectId id, const std::string& path) const {
  DaosHandle handle{};
  connection_.call("open", path, [&] {
    return library_.daos_obj_open(connection_.container(), id, daos_read_only, &handle, nullptr);
  });
  return {handle, library_.daos_obj_close};
}

DfsInode DaosContainer::inode_in(const DaosLookup& lookup, std::string_view path) const {
  if (lookup.value(0).empty()) throw connection_.error("look up", path, ENOENT);
  return DfsInode::parse(lookup.value(0));
}

DaosEntry DaosContainer::open(std::string path, const DfsInode& inode) const {
  DaosEntry entry{std::move(path), inode};
  if (S_ISDIR(inode.mode)) entry.object = open_object(inode.id, entry.path);
  if (!S_ISREG(inode.mode)) return entry;

  const std::uint64_t chunk_bytes = inode.chunk_bytes != 0 ? inode.chunk_bytes : superblock_.chunk_bytes;
  DaosHandle handle{};
  connection_.call("open", entry.path, [&] {
    return library_.daos_array_open_with_attr(connection_.container(), inode.id, daos_latest, daos_read_only,
                                              1, chunk_bytes, &handle, nullptr);
  });
  entry.object = {handle, library_.daos_array_close};
  return entry;
}

DaosEntry DaosContainer::root_directory() const {
  return {.inode = {.mode = S_IFDIR}, .object = open_object(superblock_.root, "/")};
}

DaosEntry DaosContainer::look_up_root() const {
  const DaosObject superblock = open_object(superblock_.id, "/");
  DaosLookup lookup{dfs_key::root, {inode_key}};
  connection_.run("look up", lookup_request(superblock, "/", lookup));
  return open("", inode_in(lookup, "/"));
}

DaosEntry DaosContainer::look_up(const DaosEntry& directory, std::string_view name) const {
  const std::string path = daos_path(directory, name);
  DaosLookup lookup{name, {inode_key}};
  connection_.run("look up", lookup_request(directory.object, path, lookup));
  return open(path, inode_in(lookup, path));
}

DaosEntry DaosContainer::enter(const DaosEntry& directory, std::string_view name) const {
  const std::string path = daos_path(directory, name);
  DaosLookup lookup{name, {inode_key, junction_key}};
  connection_.run("look up", lookup_request(directory.object, path, lookup));
  DaosEntry entry = open(path, inode_in(lookup, path));
  if (!S_ISDIR(entry.inode.mode)) throw connection_.error("enter", path, ENOTDIR);
  const std::string_view other = lookup.value(1);
  if (other.empty()) return entry;
  // dfuse shows the other container here. The directory itself is empty, which must not pass for a copy.
  throw Error{
      Exit::source,
      fmt::format("{} stands for another container, {}: exclude it and stage that one by itself, or read "
                  "both through dfuse",
                  quote(connection_.prefix() + path), quote(other.substr(0, other.find('\0')))),
      EXDEV};
}

std::string DaosContainer::read_link(const DaosEntry& directory, std::string_view name) const {
  const std::string path = daos_path(directory, name);
  DaosLookup lookup{name, {{dfs_key::link_text, PATH_MAX}}};
  connection_.run("read the link", lookup_request(directory.object, path, lookup));
  if (lookup.value(0).empty()) throw connection_.error("read the link", path, EINVAL);
  return std::string{lookup.value(0)};
}

Status DaosContainer::status(const DaosEntry& entry) const {
  DaosArrayStatus object{};
  if (S_ISREG(entry.inode.mode) || S_ISDIR(entry.inode.mode))
    connection_.run("stat", status_request(entry, object));
  return entry.inode.status(library_, object);
}

void DaosContainer::require_file(const DaosEntry& entry) const {
  const mode_t mode = entry.inode.mode;
  if (!S_ISREG(mode)) throw connection_.error("open", entry.path, S_ISDIR(mode) ? EISDIR : ELOOP);
}

std::size_t DaosContainer::read(const DaosEntry& file, std::span<std::byte> into,
                                std::uint64_t offset) const {
  if (into.empty()) return 0;
  DaosRead read{into, offset};
  connection_.run("read", {file.path, read.start(library_, file.object.handle())});
  return read.count();
}

std::vector<DfsInode> DaosContainer::look_up_all(std::span<const Name> names) const {
  std::deque<DaosLookup> lookups;
  std::vector<DaosRequest> requests;
  for (const Name& name : names) {
    DaosLookup& lookup =
        lookups.emplace_back(name_of(name.path), std::initializer_list<DaosLookup::Key>{inode_key});
    requests.push_back(lookup_request(name.directory->object, name.path, lookup));
  }
  connection_.run("look up", requests);

  std::vector<DfsInode> inodes;
  for (std::size_t at = 0; at < names.size(); ++at) inodes.push_back(inode_in(lookups[at], names[at].path));
  return inodes;
}

void DaosContainer::read_all(std::span<const DfsInode> inodes, std::span<BatchReader::Read> reads) const {
  ensure(inodes.size() == reads.size(), "each read has an inode");
  std::deque<DaosEntry> files;
  std::deque<DaosRead> transfers;
  std::vector<DaosArrayStatus> objects(reads.size());
  std::vector<DaosRequest> read_requests;
  std::vector<DaosRequest> status_requests;
  for (std::size_t at = 0; at < reads.size(); ++at) {
    const DaosEntry& file = files.emplace_back(open(reads[at].path, inodes[at]));
    require_file(file);
    DaosRead& transfer = transfers.emplace_back(reads[at].into, reads[at].offset);
    read_requests.push_back({file.path, transfer.start(library_, file.object.handle())});
    status_requests.push_back(status_request(file, objects[at]));
  }
  connection_.run("read", read_requests);
  connection_.run("stat", status_requests);
  for (std::size_t at = 0; at < reads.size(); ++at) {
    reads[at].count = transfers[at].count();
    reads[at].status = files[at].inode.status(library_, objects[at]);
  }
}

std::vector<DaosAnchor> DaosContainer::parts(const DaosEntry& directory) const {
  const DaosHandle handle = directory.object.handle();
  std::uint32_t count = 0;  // Zero asks for the directory's own number of parts, the only one DAOS accepts.
  connection_.call("list", directory.path,
                   [&] { return library_.daos_obj_anchor_split(handle, &count, nullptr); });
  std::vector<DaosAnchor> anchors(count);
  connection_.call("list", directory.path,
                   [&] { return library_.daos_obj_anchor_split(handle, &count, anchors.data()); });
  return anchors;
}

std::vector<std::string> DaosContainer::next_names(const DaosEntry& directory, DaosAnchor& anchor) const {
  std::uint32_t count = daos_page_names;
  std::vector<DaosListedKey> keys(count);
  std::string page(daos_page_bytes, '\0');
  DaosBuffer buffer{page.data(), page.size(), page.size()};
  DaosBufferList list{.count = 1, .buffers = &buffer};
  const auto start = [&](DaosEvent* event) {
    return library_.daos_obj_list_dkey(directory.object.handle(), daos_latest, &count, keys.data(), &list,
                                       &anchor, event);
  };
  connection_.run("list", {directory.path, start});

  std::vector<std::string> names;
  std::size_t at = 0;
  for (const DaosListedKey& key : std::span{keys}.first(count)) {
    names.push_back(page.substr(at, key.length));
    at += key.length;
  }
  return names;
}

}  // namespace datastage
