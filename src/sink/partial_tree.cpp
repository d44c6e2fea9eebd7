#include "datastage/sink/partial_tree.hpp"

#include <unistd.h>

#include "datastage/sink/attributes.hpp"
#include "datastage/sink/room.hpp"

namespace datastage {
namespace {

constexpr mode_t private_file = S_IRUSR | S_IWUSR;
constexpr std::chrono::milliseconds pause_between_syncs{250};

std::string name_in_partial(const Entry& entry) { return std::string{state_name::tree}.append(entry.path()); }

void set_length(const File& file, std::uint64_t bytes) {
  file.call("size", {}, [&](int descriptor) { return ftruncate(descriptor, static_cast<off_t>(bytes)); });
}

}  // namespace

PartialTree::PartialTree(const Workspace& workspace, std::size_t lane, bool sync_each_file)
    : target_{workspace.target()},
      directory_{workspace.state(), state_name::partial, O_RDONLY | O_DIRECTORY | O_NOFOLLOW},
      journal_{directory_, BlockLog::journal, lane},
      sync_each_{sync_each_file} {
  sync_due_ = lives_in_memory(directory_) ? Clock::time_point::max() : Clock::now() + pause_between_syncs;
}

Place PartialTree::place_of(const Entry& entry) const { return {directory_, name_in_partial(entry)}; }

void PartialTree::with_journal(const std::function<void(std::vector<BlockDigest>&)>& work) {
  std::vector<BlockDigest> blocks;
  try {
    work(blocks);
  } catch (...) {
    try {
      journal_.append(blocks);
    } catch (const std::exception&) {
      // The first failure matters more. The next run moves these blocks again.
    }
    throw;
  }
  journal_.append(blocks);
}

void PartialTree::make_parents(const std::string& name) const {
  const auto attempt_mkdir = [&](const std::string& path) {
    return directory_.attempt("create", path, [&](int at) { return mkdirat(at, path.c_str(), S_IRWXU); });
  };
  std::vector<std::size_t> missing;  // Lengths of prefixes of `name`.
  for (std::string_view above = parent_of(name); !above.empty(); above = parent_of(above)) {
    if (attempt_mkdir(std::string{above}) != -ENOENT) break;
    missing.push_back(above.size());
  }
  for (; !missing.empty(); missing.pop_back()) attempt_mkdir(name.substr(0, missing.back()));
}

void PartialTree::make(const Entry& entry, const std::function<std::int64_t(const char*)>& attempt) const {
  const std::string name = name_in_partial(entry);
  std::int64_t result = attempt(name.c_str());
  if (result == -ENOENT) {
    make_parents(name);
    result = attempt(name.c_str());
  }
  if (result < 0) {
    throw io_error(Exit::destination, "create", target_.shown_path(entry.path()), static_cast<int>(-result));
  }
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
  if (entry.kind == Kind::directory) {
    return make(entry, [&](const char* name) {
      const std::int64_t result =
          directory_.attempt("create", name, [&](int at) { return mkdirat(at, name, S_IRWXU); });
      return result == -EEXIST ? 0 : result;
    });
  }
  if (entry.kind == Kind::link) {
    const std::string text{entry.detail()};
    make(entry, [&](const char* name) {
      return directory_.attempt("create", name, [&](int at) { return symlinkat(text.c_str(), at, name); });
    });
    return set_mtime(place_of(entry), entry.mtime());
  }

  // O_EXCL also catches names that a case-insensitive file system would merge.
  File file = open(entry, O_CREAT | O_EXCL);
  if (entry.size == 0) {
    seal(std::move(file), entry);
  } else {
    reserve(file, entry);
  }
}

void PartialTree::create_late(const Entry& entry) const {
  try {
    const File file = open(entry, O_CREAT | O_EXCL);
    free_room(directory_).require(target_.shown_path(entry.path()), {.bytes = entry.data_bytes()}, 0);
    reserve(file, entry);
  } catch (const Error& error) {
    if (error.code() != EEXIST) throw;
  }
}

// With the length set in advance, direct writes from many threads need not take turns.
void PartialTree::reserve(const File& file, const Entry& entry) const {
  if (entry.is_small()) return;
  const std::uint64_t padded = round_up(entry.size, page_bytes);
  const auto allocate = [&](int descriptor) {
    return fallocate(descriptor, 0, 0, static_cast<off_t>(padded));
  };
  if (entry.sparse || !writer_.bypasses_cache() || file.attempt("size", {}, allocate) < 0)
    set_length(file, padded);
}

void PartialTree::adopt(const Place& from, const Entry& entry) const {
  set_permissions(from, {private_file});
  make(entry, [&](const char* name) {
    return directory_.attempt_from(from.directory, "rename to", name, [&](int source, int at) {
      return renameat(source, from.name.c_str(), at, name);
    });
  });
}

void PartialTree::link(const Place& first_name, const Entry& entry) const {
  make(entry, [&](const char* name) {
    return directory_.attempt_from(first_name.directory, "link", name, [&](int source, int at) {
      return linkat(source, first_name.name.c_str(), at, name, 0);
    });
  });
}

Status PartialTree::write_whole(const Entry& entry, std::span<const std::byte> content) const {
  File file = open(entry, O_CREAT | O_EXCL);
  file.write(content, 0);
  return seal(std::move(file), entry);
}

void PartialTree::write_part(const Entry& entry, std::span<const std::byte> content, std::uint64_t offset,
                             bool blank) const {
  File file = open(entry, writer_.bypasses_cache() && !entry.is_small() ? O_DIRECT : 0);
  if (entry.sparse && blank) {
    writer_.write_around_zeros(file, content, offset);
  } else {
    writer_.write(file, content, offset);
  }
  // Where the write was buffered after all, this sends it on its way now instead of at the final sync.
  file.attempt("write", {}, [&](int descriptor) {
    return sync_file_range(descriptor, static_cast<off_t>(offset), static_cast<off_t>(content.size()),
                           SYNC_FILE_RANGE_WRITE);
  });
  file.close();
}

void PartialTree::seal(const Entry& entry) const {
  File file = open(entry, 0);
  set_length(file, entry.size);
  seal(std::move(file), entry);
}

Status PartialTree::seal(File file, const Entry& entry) const {
  set_attributes(file, entry);
  if (sync_each_) file.sync();
  const Status status = file.status();
  file.close();
  return status;
}

void PartialTree::sync() const {
  if (!sync_each_) directory_.call(Activity::sync, {}, syncfs);
}

void PartialTree::sync_if_due() {
  auto due = sync_due_.load();
  if (Clock::now() < due || !sync_due_.compare_exchange_strong(due, Clock::time_point::max())) return;
  sync();
  sync_due_ = Clock::now() + pause_between_syncs;
}

}  // namespace datastage
