// Reads the records that datastage wrote before version 2.

#include "datastage/sink/record_format.hpp"

namespace datastage {
namespace {

struct Version1Header {
  RecordHeader common;
  Digest request = 0;
  Digest listing = 0;
  std::uint64_t block_count = 0;
};

struct KeyedDigest {
  std::uint64_t key = 0;
  Digest digest = 0;
};

/// One lane's file, less its checksum. Nothing if it is damaged.
std::optional<std::string> read_checked(const File& file) {
  std::string bytes = file.read_all();
  if (bytes.size() < sizeof(Version1Header) + sizeof(Digest)) return std::nullopt;
  const std::string stored = bytes.substr(bytes.size() - sizeof(Digest));
  bytes.resize(bytes.size() - sizeof(Digest));
  Digest checksum = 0;
  for (std::size_t at = 0; at < bytes.size(); at += 1_MiB) {
    checksum = digest_of(std::string_view{bytes}.substr(at, 1_MiB), checksum);
  }
  return stored == packed(checksum) ? std::optional{std::move(bytes)} : std::nullopt;
}

/// Version 1 has digests of the files that it wrote, and none of those that it found in place.
void add_content(Row& row, std::string_view path, std::span<const KeyedDigest> blocks) {
  if (row.kind != Kind::file || row.size == 0) row.flags = Row::written;
  for (std::uint64_t block = 0; block * block_bytes < row.size; ++block) {
    const std::uint64_t key = digest_of(packed(row.size, row.mtime(), block), digest_of(path));
    const auto found = std::ranges::lower_bound(blocks, key, {}, &KeyedDigest::key);
    if (found == blocks.end() || found->key != key) continue;
    row.flags = Row::written;
    row.content += content_term(row.size, block, found->digest);
  }
}

}  // namespace

bool read_version_1(const File& record, std::size_t written_lanes, std::size_t lane, std::size_t lanes,
                    const VisitRow& visit) {
  std::vector<KeyedDigest> blocks;  // Any lane may have carried a part of any file.
  std::string entries;
  Version1Header header;
  for (std::size_t part = 0; part < written_lanes; ++part) {
    const auto bytes = read_checked(open_lane_file(record, part, O_RDONLY));
    if (!bytes) return false;
    Unpacker unpack{*bytes};
    unpack(header);
    for (std::uint64_t count = 0; count < header.block_count; ++count) unpack(blocks.emplace_back());
    if (part % lanes == lane) {
      entries += bytes->substr(sizeof header + header.block_count * sizeof(KeyedDigest));
    }
  }
  std::ranges::sort(blocks, {}, &KeyedDigest::key);

  for (Unpacker unpack{entries}; !unpack.empty();) {
    Row row{.origin = header.request};
    Timestamp mtime;
    std::string_view path;
    unpack(row.kind, row.size, mtime, path);
    row.mtime_seconds = mtime.seconds;
    row.mtime_nanoseconds = static_cast<std::uint32_t>(mtime.nanoseconds);
    add_content(row, path, blocks);
    visit(row, path);
  }
  return true;
}

}  // namespace datastage
