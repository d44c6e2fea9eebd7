#include "datastage/source/daos/container.hpp"

#include <fmt/core.h>

#include <array>
#include <climits>
#include <new>

#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr DaosHandle latest_epoch{};
constexpr std::uint64_t default_dfs_chunk_bytes = 1_MiB;
constexpr std::size_t longest_junction_bytes = 170;  // DUNS_MAX_XATTR_LEN
constexpr std::uint32_t daos_page_names = 1024;
constexpr std::size_t daos_page_bytes = 32_KiB;

DaosBuffer daos_buffer_of(std::string_view text) {
  return {const_cast<char*>(text.data()), text.size(), text.size()};
}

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
  connection_.request("query", "", [&](DaosEvent* event) {
    return library_.daos_cont_query(connection_.container(), nullptr, properties.get(), event);
  });
  const auto* const roots = static_cast<const DaosObjectId*>(properties->entries->value);
  Superblock superblock{.id = roots[0], .root = roots[1]};

  std::array values{Value{dfs_key::layout_version, sizeof dfs_layout_version},
                    Value{dfs_key::chunk_bytes, sizeof superblock.chunk_bytes}};
  fetch(open_object(superblock.id, ""), dfs_key::superblock, "", values);
  if (values[0].bytes != packed(dfs_layout_version)) {
    throw Error{Exit::usage,
                fmt::format("{} has a newer layout than those of DAOS 2.4 to 2.8; give the path of "
                            "a dfuse mount",
                            quote(connection_.prefix()))};
  }
  if (!values[1].bytes.empty()) Unpacker{values[1].bytes}(superblock.chunk_bytes);
  if (superblock.chunk_bytes == 0) superblock.chunk_bytes = default_dfs_chunk_bytes;
  return superblock;
}

void DaosContainer::fetch(const DaosObject& parent, std::string_view name, const std::string& path,
                          std::span<Value> values) const {
  if (name.size() > NAME_MAX) throw connection_.error("look up", path, ENAMETOOLONG);
  DaosExtent whole_inode{0, DfsInode::stored_bytes};
  std::vector<DaosFetch> fetches(values.size());
  std::vector<DaosBuffer> buffers(values.size());
  std::vector<DaosBufferList> lists(values.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    Value& value = values[at];
    value.bytes.resize(value.most_bytes);
    buffers[at] = daos_buffer_of(value.bytes);
    lists[at] = {.count = 1, .buffers = &buffers[at]};
    fetches[at] = {.key = daos_buffer_of(value.key), .type = DaosFetch::single_value, .extent_count = 1};
    if (value.key != dfs_key::inode) continue;
    fetches[at].type = DaosFetch::array;
    fetches[at].record_bytes = 1;
    fetches[at].extents = &whole_inode;
  }

  DaosBuffer key = daos_buffer_of(name);
  connection_.request("look up", path, [&](DaosEvent* event) {
    return library_.daos_obj_fetch(parent.handle(), latest_epoch, daos_key_must_exist, &key,
                                   static_cast<unsigned>(values.size()), fetches.data(), lists.data(),
                                   nullptr, event);
  });
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (fetches[at].type == DaosFetch::single_value) values[at].bytes.resize(fetches[at].record_bytes);
    if (lists[at].count_out == 0) values[at].bytes.clear();
  }
}

DaosObject DaosContainer::open_object(DaosObjectId id, const std::string& path) const {
  DaosHandle handle{};
  connection_.call("open", path, [&] {
    return library_.daos_obj_open(connection_.container(), id, daos_read_only, &handle, nullptr);
  });
  return {handle, library_.daos_obj_close};
}

DaosEntry DaosContainer::open(std::string path, const Value& stored_inode) const {
  if (stored_inode.bytes.empty()) throw connection_.error("look up", path, ENOENT);
  DaosEntry entry{std::move(path), DfsInode::parse(stored_inode.bytes)};
  const DfsInode& inode = entry.inode;
  if (S_ISDIR(inode.mode)) entry.object = open_object(inode.id, entry.path);
  if (!S_ISREG(inode.mode)) return entry;

  const std::uint64_t chunk_bytes = inode.chunk_bytes != 0 ? inode.chunk_bytes : superblock_.chunk_bytes;
  DaosHandle handle{};
  connection_.call("open", entry.path, [&] {
    return library_.daos_array_open_with_attr(connection_.container(), inode.id, latest_epoch, daos_read_only,
                                              1, chunk_bytes, &handle, nullptr);
  });
  entry.object = {handle, library_.daos_array_close};
  return entry;
}

DaosEntry DaosContainer::root_directory() const {
  return {.inode = {.mode = S_IFDIR}, .object = open_object(superblock_.root, "/")};
}

DaosEntry DaosContainer::look_up_root() const {
  std::array values{Value{dfs_key::inode, DfsInode::stored_bytes}};
  fetch(open_object(superblock_.id, "/"), dfs_key::root, "/", values);
  return open("", values[0]);
}

DaosEntry DaosContainer::look_up(const DaosEntry& directory, std::string_view name) const {
  std::string path = daos_path(directory, name);
  std::array values{Value{dfs_key::inode, DfsInode::stored_bytes}};
  fetch(directory.object, name, path, values);
  return open(std::move(path), values[0]);
}

DaosEntry DaosContainer::enter(const DaosEntry& directory, std::string_view name) const {
  const std::string path = daos_path(directory, name);
  std::array values{Value{dfs_key::inode, DfsInode::stored_bytes},
                    Value{dfs_key::junction, longest_junction_bytes}};
  fetch(directory.object, name, path, values);
  DaosEntry entry = open(path, values[0]);
  if (!S_ISDIR(entry.inode.mode)) throw connection_.error("enter", path, ENOTDIR);
  const std::string_view other = values[1].bytes;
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
  std::array values{Value{dfs_key::link_text, PATH_MAX}};
  fetch(directory.object, name, path, values);
  if (values[0].bytes.empty()) throw connection_.error("read the link", path, EINVAL);
  return values[0].bytes;
}

Status DaosContainer::status(const DaosEntry& entry) const {
  const DaosHandle handle = entry.object.handle();
  DaosArrayStatus object{};
  if (S_ISREG(entry.inode.mode)) {
    connection_.request("stat", entry.path, [&](DaosEvent* event) {
      return library_.daos_array_stat(handle, latest_epoch, &object, event);
    });
  } else if (S_ISDIR(entry.inode.mode)) {
    connection_.request("stat", entry.path, [&](DaosEvent* event) {
      return library_.daos_obj_query_max_epoch(handle, latest_epoch, &object.last_write, event);
    });
  }
  return entry.inode.status(library_, object);
}

std::size_t DaosContainer::read(const DaosEntry& file, std::span<std::byte> into,
                                std::uint64_t offset) const {
  if (into.empty()) return 0;
  DaosBuffer buffer{into.data(), into.size(), into.size()};
  DaosBufferList list{.count = 1, .buffers = &buffer};
  DaosExtent extent{offset, into.size()};
  DaosArrayRead read{.extent_count = 1, .extents = &extent};
  connection_.request("read", file.path, [&](DaosEvent* event) {
    return library_.daos_array_read(file.object.handle(), latest_epoch, &read, &list, event);
  });
  return read.bytes_read;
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
  connection_.request("list", directory.path, [&](DaosEvent* event) {
    return library_.daos_obj_list_dkey(directory.object.handle(), latest_epoch, &count, keys.data(), &list,
                                       &anchor, event);
  });

  std::vector<std::string> names;
  std::size_t at = 0;
  for (const DaosListedKey& key : std::span{keys}.first(count)) {
    names.push_back(page.substr(at, key.length));
    at += key.length;
  }
  return names;
}

}  // namespace datastage
