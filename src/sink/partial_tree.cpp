#include "datastage/sink/partial_tree.hpp"

#include <unistd.h>

#include <cstring>
#include <future>

#include "datastage/sink/room.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/proc.hpp"

namespace datastage {
namespace {

constexpr mode_t private_file = S_IRUSR | S_IWUSR;
constexpr std::chrono::milliseconds pause_between_syncs{250};

std::string name_in_partial(const Entry& entry) { return std::string{state_name::tree}.append(entry.path()); }

/// Runs a sync call. One call may flush many gigabytes, so a falling count of dirty pages counts as progress.
void sync_patiently(const File& file, int (*call)(int)) {
  Activity activity{"sync", file.path()};
  auto done = std::async(std::launch::async, [&] { file.check(call(file.descriptor()), "sync"); });
  std::uint64_t lowest = UINT64_MAX;
  while (done.wait_for(std::chrono::milliseconds{250}) != std::future_status::ready) {
    const std::uint64_t dirty = meminfo_bytes("Dirty").value_or(0) + meminfo_bytes("Writeback").value_or(0);
    if (dirty + 1_MiB >= lowest) continue;
    lowest = dirty;
    activity.renew();
  }
  done.get();
}

void write_around_zeros(const File& file, std::span<const std::byte> content, std::uint64_t offset) {
  const auto is_zero_page = [&](std::size_t at) {
    return content[at] == std::byte{} && std::memcmp(&content[at], &content[at + 1], page_bytes - 1) == 0;
  };
  for (std::size_t begin = 0, end = 0; begin < content.size(); begin = end + page_bytes) {
    for (end = begin; end < content.size() && !is_zero_page(end);) end += page_bytes;
    file.write(content.subspan(begin, end - begin), offset + begin);
  }
}

}  // namespace

PartialTree::PartialTree(const Workspace& workspace) : target_{workspace.target()} {
  const Activity activity{"write to", target_.state};
  directory_ = {workspace.state(), state_name::partial, O_RDONLY | O_DIRECTORY | O_NOFOLLOW};
  in_memory_ = lives_in_memory(directory_);
  sync_due_ = in_memory_ ? Clock::time_point::max() : Clock::now() + pause_between_syncs;
}

void PartialTree::make_parents(const std::string& name) const {
  const std::string parent{parent_of(name)};
  if (mkdirat(directory_.descriptor(), parent.c_str(), S_IRWXU) == 0 || errno != ENOENT || parent.empty()) {
    return;
  }
  make_parents(parent);
  mkdirat(directory_.descriptor(), parent.c_str(), S_IRWXU);
}

void PartialTree::make(const Entry& entry, const std::function<int(const char*)>& call) const {
  const std::string name = name_in_partial(entry);
  if (call(name.c_str()) == 0) return;
  if (errno == ENOENT) {
    make_parents(name);
    if (call(name.c_str()) == 0) return;
  }
  const int code = errno;
  throw io_error(Exit::destination, "create", target_.shown_path(entry.path()), code);
}

File PartialTree::open(const Entry& entry, int flags) const {
  const std::string name = name_in_partial(entry);
  const auto attempt = [&] {
    return File{directory_, name, flags | O_WRONLY | O_NOFOLLOW, private_file,
                target_.shown_path(entry.path())};
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code() != ENOENT || (flags & O_CREAT) == 0) throw;
  }
  make_parents(name);
  return attempt();
}

void PartialTree::create(const Entry& entry) const {
  const EntryActivity activity{"create", target_, entry.path()};
  const int at = directory_.descriptor();
  if (entry.kind == Kind::directory) {
    return make(
        entry, [&](const char* name) { return mkdirat(at, name, S_IRWXU) == 0 || errno == EEXIST ? 0 : -1; });
  }
  if (entry.kind == Kind::link) {
    make(entry, [&](const char* name) { return symlinkat(std::string{entry.detail()}.c_str(), at, name); });
    return set_mtime({directory_, name_in_partial(entry)}, entry.mtime());
  }

  // O_EXCL also catches names that a case-insensitive file system would merge.
  File file = open(entry, O_CREAT | O_EXCL);
  if (entry.size == 0) return seal(std::move(file), entry);
  if (entry.is_small()) return;
  // With the length set in advance, direct writes from many threads need not take turns.
  const auto padded = static_cast<off_t>(round_up(entry.size, page_bytes));
  if (entry.sparse || in_memory_ || fallocate(file.descriptor(), 0, 0, padded) < 0) {
    file.check(ftruncate(file.descriptor(), padded), "size");
  }
}

void PartialTree::adopt(const Place& from, const Entry& entry) const {
  set_mode(from, private_file);
  make(entry, [&](const char* name) {
    return renameat(from.directory.descriptor(), from.name.c_str(), directory_.descriptor(), name);
  });
}

void PartialTree::link(const Place& first_name, const Entry& entry) const {
  make(entry, [&](const char* name) {
    return linkat(first_name.directory.descriptor(), first_name.name.c_str(), directory_.descriptor(), name,
                  0);
  });
}

void PartialTree::write_whole(const Entry& entry, std::span<const std::byte> content) const {
  const EntryActivity activity{"write", target_, entry.path()};
  File file = open(entry, O_CREAT | O_EXCL);
  file.write(content, 0);
  seal(std::move(file), entry);
}

void PartialTree::write_part(const Entry& entry, std::span<const std::byte> content, std::uint64_t offset,
                             bool blank) const {
  const EntryActivity activity{"write", target_, entry.path()};
  File file = open(entry, entry.is_small() || in_memory_ ? 0 : O_DIRECT);
  if (entry.sparse && blank) {
    write_around_zeros(file, content, offset);
  } else {
    file.write(content, offset);
  }
  // Where the write was buffered after all, this sends it on its way now instead of at the final sync.
  sync_file_range(file.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(content.size()),
                  SYNC_FILE_RANGE_WRITE);
  file.close();
}

void PartialTree::seal(const Entry& entry) const {
  const EntryActivity activity{"write", target_, entry.path()};
  File file = open(entry, 0);
  file.check(ftruncate(file.descriptor(), static_cast<off_t>(entry.size)), "size");
  seal(std::move(file), entry);
}

void PartialTree::seal(File file, const Entry& entry) const {
  set_attributes(file, entry);
  if (sync_each_) sync_patiently(file, fsync);
  file.close();
}

void PartialTree::sync() const {
  if (!sync_each_) sync_patiently(directory_, syncfs);
}

void PartialTree::sync_if_due() {
  auto due = sync_due_.load();
  if (Clock::now() < due || !sync_due_.compare_exchange_strong(due, Clock::time_point::max())) return;
  sync();
  sync_due_ = Clock::now() + pause_between_syncs;
}

}  // namespace datastage
