#include "datastage/sink/workspace.hpp"

#include <fmt/core.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "datastage/sink/block_log.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

std::string probe_name(std::uint64_t run) { return fmt::format("{}{:016x}", state_name::probe_prefix, run); }

File open_parent(const std::string& path) {
  return {joined(parent_of(path), ""), O_PATH | O_DIRECTORY, Exit::destination};
}

/// The latest first.
std::vector<std::uint64_t> generations_in(const File& directory) {
  std::vector<std::uint64_t> numbers;
  directory.list([&](std::string_view name) {
    if (const auto number = parse_number(name)) numbers.push_back(*number);
  });
  std::ranges::sort(numbers, std::greater{});
  return numbers;
}

}  // namespace

File open_own_state(const std::string& path) {
  const auto status = own_status(path);
  if (!status || status->kind != Kind::directory || status->owner != geteuid()) return {};
  File state{path, O_PATH | O_DIRECTORY | O_NOFOLLOW, Exit::destination};
  return state.status().is_same_file(*status) ? std::move(state) : File{};
}

std::vector<File> open_generations(const File& state, const char* name) {
  std::vector<File> generations;
  if (!state.status_of(name)) return generations;
  const File directory = open_directory(state, name);
  for (const std::uint64_t number : generations_in(directory)) {
    generations.emplace_back(directory, std::to_string(number), O_PATH | O_NOFOLLOW);
  }
  return generations;
}

std::vector<File> open_records(const File& state) {
  if (!state) return {};
  std::vector<File> records = open_generations(state, state_name::pending);
  if (state.status_of(state_name::record)) {
    records.insert(records.begin(), File{state, state_name::record, O_PATH | O_NOFOLLOW});
  }
  return records;
}

std::optional<Timestamp> progress_of_run_in(const File& state) try {
  const File lock{state, state_name::lock, O_RDONLY | O_NOFOLLOW | O_NONBLOCK};
  struct flock whole_file {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  lock.call("test the lock", {}, [&](int file) { return fcntl(file, F_OFD_GETLK, &whole_file); });
  return whole_file.l_type == F_UNLCK ? std::nullopt : std::optional{lock.status().mtime};
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return std::nullopt;
}

std::string Workspace::root_name() const {
  return target_.path == "/" ? "." : std::string{name_of(target_.path)};
}

void Workspace::open() {
  base_ = open_parent(target_.path);
  state_ = File{target_.state, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, Exit::destination};
  if (state_.status().owner != geteuid()) {
    throw Error{Exit::usage, fmt::format("{} belongs to another user", quote(target_.state))};
  }
}

void Workspace::open_lock() try {
  lock_ = File{state_, state_name::lock, O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR};
} catch (const Error& error) {
  // A network file system says so if another host has created it at the same moment.
  if (error.code() != EEXIST) throw;
  lock_ = File{state_, state_name::lock, O_RDWR | O_NOFOLLOW};
}

void Workspace::create_directories() {
  std::string path;
  for (const std::string_view name : split(target_.state, "/")) {
    path = joined(path, name);
    const bool is_state = path == target_.state;
    if (anywhere_.target_of(path)) continue;
    const std::int64_t result = anywhere_.attempt(
        "create", path, [&](int at) { return mkdirat(at, path.c_str(), is_state ? S_IRWXU : ACCESSPERMS); });
    if (result == 0) created_.push_back(path);
    if (result != -EEXIST) anywhere_.checked(result, "create", is_state ? target_.shown : path);
  }
}

void Workspace::create() {
  create_directories();
  in_live_state([&] { open(); });
}

void Workspace::in_live_state(const std::function<void()>& work) {
  constexpr int most_attempts = 8;
  for (int attempts = 1;; ++attempts) {
    try {
      if (attempts > 1) {
        create_directories();
        open();
      }
      return work();
    } catch (const Error& error) {
      if (error.code() != ENOENT || attempts == most_attempts) throw;
    }
  }
}

std::optional<std::string> Workspace::leave_probe(std::uint64_t run, const std::string& owner) {
  // Creating a link is atomic on every shared file system, and carries its text with it.
  probe_ = probe_name(run);
  std::optional<std::string> other;
  in_live_state([&] {
    const std::int64_t result =
        state_.attempt("write to", {}, [&](int at) { return symlinkat(owner.c_str(), at, probe_.c_str()); });
    if (result == -EEXIST) {
      other = state_.read_link(probe_);
    } else {
      state_.checked(result, "write to");
    }
  });
  return other;
}

bool Workspace::set_lock(short type) const {
  const struct flock whole_file { .l_type = type, .l_whence = SEEK_SET };
  const std::int64_t result =
      lock_.attempt("lock", {}, [&](int file) { return fcntl(file, F_OFD_SETLK, &whole_file); });
  return result != -EAGAIN && result != -EACCES && lock_.checked(result, "lock") == 0;
}

// The leader takes the lock alone, then shares it, so that it lasts while any rank of the run does.
bool Workspace::try_lock() {
  if (!lock_) in_live_state([&] { open_lock(); });
  if (!set_lock(F_WRLCK)) return false;
  if (lock_.status().names == 0) {  // Another run has removed the state directory meanwhile.
    create();
    in_live_state([&] { open_lock(); });
    return false;
  }
  exclusive_ = set_lock(F_RDLCK);
  drop_claim();  // A killed run may have left one.
  return exclusive_;
}

bool Workspace::try_lock_existing() try {
  open();
  open_lock();
  exclusive_ = set_lock(F_WRLCK) && lock_.status().names > 0;
  if (exclusive_) drop_claim();
  return exclusive_;
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return false;
}

void Workspace::drop_claim() const { remove_tree(state_, state_name::claim); }

void Workspace::unlock() { exclusive_ = !set_lock(F_UNLCK); }

void Workspace::show_progress() const {
  const Activity::Unwatched unwatched;
  const std::array now{timespec{0, UTIME_OMIT}, timespec{0, UTIME_NOW}};
  lock_.attempt("set the time of", {}, [&](int file) { return futimens(file, now.data()); });
}

bool Workspace::join(std::uint64_t run, const std::string& owner) {
  if (!anywhere_.target_of(target_.state)) return false;
  open();
  open_lock();
  return state_.status_of(probe_name(run)) && state_.read_link(probe_name(run)) == owner && set_lock(F_RDLCK);
}

void Workspace::open_read_only(IfClosed if_closed) {
  if_closed_ = if_closed;
  if (anywhere_.target_of(joined(parent_of(target_.path), ""))) base_ = open_parent(target_.path);
  state_ = open_own_state(target_.state);
}

void Workspace::add_generation(const Place& from, const char* name) const {
  make_directory(state_, name, S_IRWXU);
  const File directory = open_directory(state_, name);
  const std::vector<std::uint64_t> numbers = generations_in(directory);
  move_entry(from, {directory, std::to_string(numbers.empty() ? 0 : numbers.front() + 1)});
}

void Workspace::begin() const {
  if (state_.status_of(state_name::partial)) {
    add_generation({state_, state_name::partial}, state_name::salvage);
  }
  make_directory(state_, state_name::partial, S_IRWXU);
  const File partial{state_, state_name::partial, O_RDONLY | O_DIRECTORY | O_NOFOLLOW};
  // A default ACL from above would give the copies readers whom their sources do not have.
  const std::int64_t result = partial.attempt("remove the ACL of", {}, [](int directory) {
    return fremovexattr(directory, "system.posix_acl_default");
  });
  if (result != -ENODATA && result != -EOPNOTSUPP) partial.checked(result, "remove the ACL of");
  for (const char* name : {state_name::pending, state_name::record}) make_directory(partial, name, S_IRWXU);
  write_sources(partial);
}

// The disk may be full until the run has removed what it replaces. Then install() tries again.
void Workspace::write_sources(const File& partial) const try {
  const File record = open_directory(partial, state_name::record);
  if (record.status_of(state_name::sources).value_or(Status{}).size == sources_.size()) return;
  File{record, state_name::sources, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR}.append(sources_);
} catch (const Error& error) {
  if (error.code() != ENOSPC && error.code() != EDQUOT) throw;
}

void Workspace::install(std::string_view name) const {
  const File partial = open_directory(state_, state_name::partial);
  const Place from{partial, std::string{name}};
  const Place to{state_, from.name};
  if (name == state_name::pending) return add_generation(from, state_name::pending);
  if (name == state_name::record) write_sources(partial);
  // The old record stays readable until the new one is in its place.
  if (name == state_name::record && to.status()) add_generation(to, state_name::pending);
  move_entry(from, to);
}

void Workspace::remove_probes() const {
  for (const std::string& name : state_.names()) {
    if (name == probe_ || (exclusive_ && name.starts_with(state_name::probe_prefix))) {
      remove_tree(state_, name);
    }
  }
}

void Workspace::clean_up() {
  if (std::ranges::count(created_, target_.path) > 0) make_directory(state_, state_name::made_root, S_IRWXU);
  remove_probes();
  for (const char* name : {state_name::pending, state_name::salvage, state_name::partial}) {
    remove_tree(state_, name);
  }
}

void Workspace::dissolve(bool keeps_copy_of) {
  ensure(exclusive_, "only the holder of the lock removes a state directory");
  keeps_copy_of = keeps_copy_of && state_.status_of(state_name::copy_of);
  const bool has_made_root = state_.status_of(state_name::made_root).has_value();
  // The records go last, so that what a kill leaves is still found as a copy. They leave their places at
  // once, because half a record would count as a damaged one.
  const std::array records{state_name::pending, state_name::record};
  for (const std::string& name : state_.names()) {
    const bool is_kept = name == state_name::lock || (keeps_copy_of && name == state_name::copy_of);
    if (!is_kept && std::ranges::count(records, name) == 0) remove_tree(state_, name);
  }
  for (const char* name : records) {
    if (!state_.status_of(name)) continue;
    move_entry({state_, name}, {state_, state_name::partial});
    remove_tree(state_, state_name::partial);
  }
  if (keeps_copy_of) return;
  exclusive_ = false;
  remove_tree(state_, state_name::lock);
  remove_entry({open_parent(target_.state), std::string{name_of(target_.state)}}, Kind::directory);
  if (has_made_root) remove_entry({base_, root_name()}, Kind::directory);
}

bool Workspace::has_finished_work() const {
  if (!state_.status_of(state_name::partial)) return false;
  const File partial = open_directory(state_, state_name::partial);
  // Files that were taken over may have their digests in the journals of `salvage` only.
  if (state_.status_of(state_name::salvage) && partial.status_of(state_name::tree)) return true;
  return std::ranges::any_of(BlockLog::names_in(partial), [&](const std::string& name) {
    return partial.status_of(name).value_or(Status{}).size > 0;
  });
}

void Workspace::leave_for_next_run() {
  if (!probe_.empty()) remove_probes();
  if (exclusive_) drop_claim();
  if (exclusive_ && !has_finished_work()) remove_tree(state_, state_name::partial);
  if (lock_ && (exclusive_ || set_lock(F_WRLCK)) && state_.names().size() <= 1) {
    remove_tree(state_, state_name::lock);
    if (created_.empty() || created_.back() != target_.state) created_.push_back(target_.state);
  }
  for (auto path = created_.rbegin(); path != created_.rend(); ++path) {
    anywhere_.attempt("remove", *path, [&](int at) { return unlinkat(at, path->c_str(), AT_REMOVEDIR); });
  }
}

}  // namespace datastage
