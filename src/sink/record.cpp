#include "datastage/sink/record.hpp"

#include <fmt/core.h>

#include <array>
#include <tuple>

#include "datastage/sink/workspace.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::string_view journal_prefix = "journal.";
/// The checksum is chained over runs of this length, so a record is written without being held whole.
constexpr std::size_t checksum_run_bytes = 1_MiB;

struct RecordHeader {
  std::array<char, 16> magic{'d', 'a', 't', 'a', 's', 't', 'a', 'g', 'e', ' ', 'r', 'e', 'c', 'o', 'r', 'd'};
  std::uint32_t version = 1;
  std::uint32_t lanes = 0;
  Digest request = 0;
  Digest listing = 0;
  std::uint64_t digest_count = 0;
};

std::string lane_file(std::size_t lane) { return fmt::format("lane.{}", lane); }

Digest chained(Digest checksum, std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += checksum_run_bytes) {
    checksum = digest_of(bytes.substr(at, checksum_run_bytes), checksum);
  }
  return checksum;
}

class ChecksummedFile {
 public:
  explicit ChecksummedFile(File file) : file_{std::move(file)} {}

  void put(const auto&... values) {
    pack(pending_, values...);
    if (pending_.size() >= checksum_run_bytes) flush(checksum_run_bytes);
  }
  void close() {
    flush(pending_.size());
    pack(pending_, checksum_);
    flush(pending_.size());
    file_.close();
  }

 private:
  void flush(std::size_t bytes) {
    const Activity activity{"write", file_.path()};
    const std::string_view run{pending_.data(), bytes};
    checksum_ = chained(checksum_, run);
    file_.write(std::as_bytes(std::span{run}), std::exchange(size_, size_ + bytes));
    pending_.erase(0, bytes);
  }

  File file_;
  std::string pending_;
  std::uint64_t size_ = 0;
  Digest checksum_ = 0;
};

}  // namespace

std::uint64_t block_key(const Entry& entry, std::uint64_t block) {
  const std::array<std::uint64_t, 4> version{entry.size, static_cast<std::uint64_t>(entry.mtime_seconds),
                                             entry.mtime_nanoseconds, block};
  return digest_of(std::as_bytes(std::span{version}), digest_of(entry.path()));
}

bool Listed::describes(const std::optional<Status>& found) const {
  return found && found->kind == kind &&
         (kind != Kind::file || (found->size == size && is_truncation_of(found->mtime, mtime)));
}

Digest find_digest(std::span<const BlockDigest> sorted, std::uint64_t key) {
  const auto found = std::ranges::lower_bound(sorted, key, {}, &BlockDigest::key);
  return found != sorted.end() && found->key == key ? found->digest : unknown_digest;
}

Record::Record(const File& state_directory, std::size_t lane) : lane_{lane} {
  const Activity activity{"read the record in", state_directory.path()};
  const auto status = state_directory.status_of(state_name::record);
  if (!status) return;
  sealed_ = status->mtime;
  try {
    state_ = load(open_directory(state_directory, state_name::record)) ? State::valid : State::damaged;
  } catch (const Error& error) {
    // Any other error says that the disk is failing, not that the record is of no use.
    if (std::ranges::count(std::array{ENOENT, ENOTDIR, ELOOP, EACCES}, error.code()) == 0) throw;
    state_ = State::damaged;
  }
  if (state_ == State::damaged) parts_.clear();
}

bool Record::load(const File& directory) {
  const RecordHeader expected;
  do {
    const File file{directory, lane_file(parts_.size()), O_RDONLY | O_NOFOLLOW | O_NONBLOCK};
    const Status status = file.status();
    if (status.kind != Kind::file || status.size < sizeof(RecordHeader) + sizeof(Digest)) return false;
    Part& part = parts_.emplace_back(Part{Mapping{file.descriptor(), status.size}});
    const std::string_view whole = as_text(part.mapping.bytes());
    const std::string_view body = whole.substr(0, whole.size() - sizeof(Digest));
    RecordHeader header;
    Unpacker{body}(header);
    if (header.magic != expected.magic || header.version != expected.version ||
        whole.substr(body.size()) != packed(chained(0, body))) {
      return false;
    }
    if (header.digest_count > (body.size() - sizeof header) / sizeof(BlockDigest)) return false;
    stamp_ = {header.lanes, header.request, header.listing};
    part.digests = {reinterpret_cast<const BlockDigest*>(body.data() + sizeof header), header.digest_count};
    part.listing = body.substr(sizeof header + part.digests.size_bytes());
  } while (parts_.size() < stamp_.lanes);
  return true;
}

Digest Record::digest(std::uint64_t key) const {
  Digest found = unknown_digest;
  for (std::size_t tried = 0; tried < parts_.size() && found == unknown_digest; ++tried) {
    found = find_digest(parts_[(lane_ + tried) % parts_.size()].digests, key);
  }
  return found;
}

void Record::for_each_listed(const std::function<void(const Listed&)>& visit) const {
  for (const Part& part : parts_) {
    for (Unpacker unpack{part.listing}; !unpack.empty();) {
      Listed listed;
      unpack(listed.kind, listed.size, listed.mtime, listed.path);
      visit(listed);
    }
  }
}

void write_record(const File& partial, std::size_t lane, const RecordStamp& stamp, const Share& share,
                  std::span<const Digest> digests) {
  std::vector<BlockDigest> known;
  known.reserve(digests.size());
  for (const Span& span : share.spans) {
    for (std::uint32_t block = 0; block < span.blocks; ++block) {
      const Digest digest = digests[span.index + block];
      if (digest == unknown_digest) continue;
      known.push_back({block_key(share.entries[span.entry], span.first_block + block), digest});
    }
  }
  std::ranges::sort(known, {}, &BlockDigest::key);

  const Activity activity{"write to", partial.path()};
  ChecksummedFile out{{open_directory(partial, state_name::record), lane_file(lane),
                       O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR}};
  out.put(RecordHeader{.lanes = stamp.lanes,
                       .request = stamp.request,
                       .listing = stamp.listing,
                       .digest_count = known.size()});
  for (const BlockDigest& block : known) out.put(block);
  for (std::uint32_t index = 0; index < share.entries.owned(); ++index) {
    const Entry& entry = share.entries[index];
    out.put(entry.kind, entry.size, entry.mtime(), entry.path());
  }
  out.close();
}

Journal::Journal(const File& partial, std::size_t lane) {
  const Activity activity{"write to", partial.path()};
  file_ = {partial, fmt::format("{}{}", journal_prefix, lane), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR};
}

void Journal::append(std::span<const BlockDigest> blocks) {
  const Activity activity{"write", file_.path()};
  file_.write(std::as_bytes(blocks), size_.fetch_add(blocks.size_bytes()));
}

std::vector<BlockDigest> Journal::load(const File& partial) {
  std::vector<BlockDigest> blocks;
  for (const std::string& name : partial.names()) {
    if (!name.starts_with(journal_prefix)) continue;
    const File file{partial, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK};
    const Activity activity{"read", file.path()};
    const std::size_t before = blocks.size();
    blocks.resize(before + file.status().size / sizeof(BlockDigest));
    std::ignore = file.read(std::as_writable_bytes(std::span{blocks}.subspan(before)), 0);
  }
  std::ranges::sort(blocks, {}, &BlockDigest::key);
  return blocks;
}

}  // namespace datastage
