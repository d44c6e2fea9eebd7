#include "datastage/sink/workspace.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace datastage {
namespace {

std::string probe_name(std::uint64_t run) { return fmt::format("{}{:016x}", state_name::probe_prefix, run); }

File open_parent(const std::string& path) {
  return {joined(parent_of(path), ""), O_PATH | O_DIRECTORY, Exit::destination};
}

}  // namespace

std::string Workspace::root_name() const {
  return target_.path == "/" ? "." : std::string{name_of(target_.path)};
}

void Workspace::open() {
  base_ = open_parent(target_.path);
  state_ = File{target_.state, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, Exit::destination};
  struct stat raw {};
  state_.check(fstat(state_.descriptor(), &raw), "stat");
  if (raw.st_uid != geteuid()) {
    throw Error{Exit::destination, fmt::format("{} belongs to another user", quote(target_.state))};
  }
  lock_ = File{state_, state_name::lock, O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR};
}

void Workspace::create() {
  const Activity activity{"create", target_.state};
  std::string path;
  for (const std::string_view name : split(target_.state, "/")) {
    path = joined(path, name);
    const bool is_state = path == target_.state;
    if (access(path.c_str(), F_OK) == 0) continue;
    if (mkdir(path.c_str(), is_state ? S_IRWXU : ACCESSPERMS) == 0) {
      created_.push_back(path);
    } else if (const int code = errno; code != EEXIST) {
      throw io_error(Exit::destination, "create", is_state ? target_.shown : path, code);
    }
  }
  open();
}

std::optional<std::string> Workspace::leave_probe(std::uint64_t run, const std::string& owner) {
  const Activity activity{"write to", target_.state};
  // Creating a link is atomic on every shared file system, and carries its text with it.
  const std::string name = probe_name(run);
  probe_ = name;
  const int result = symlinkat(owner.c_str(), state_.descriptor(), name.c_str());
  if (result < 0 && errno == EEXIST) return state_.read_link(name);
  state_.check(result, "write to");
  return std::nullopt;
}

bool Workspace::set_lock(short type) const {
  const struct flock whole_file { .l_type = type, .l_whence = SEEK_SET };
  const int result = fcntl(lock_.descriptor(), F_OFD_SETLK, &whole_file);
  if (result < 0 && (errno == EAGAIN || errno == EACCES)) return false;
  lock_.check(result, "lock");
  return true;
}

// The leader takes the lock alone, then shares it, so that it lasts while any rank of the run does.
bool Workspace::try_lock() {
  const Activity activity{"lock", target_.state};
  if (!set_lock(F_WRLCK)) return false;
  if (lock_.status().names == 0) {  // A failed run has removed the state directory meanwhile.
    create();
    return false;
  }
  return exclusive_ = set_lock(F_RDLCK);
}

void Workspace::unlock() {
  const Activity activity{"unlock", target_.state};
  exclusive_ = !set_lock(F_UNLCK);
}

bool Workspace::join(std::uint64_t run, const std::string& owner) {
  const Activity activity{"open", target_.state};
  if (faccessat(AT_FDCWD, target_.state.c_str(), F_OK, 0) < 0) return false;
  open();
  return state_.status_of(probe_name(run)) && state_.read_link(probe_name(run)) == owner && set_lock(F_RDLCK);
}

void Workspace::open_read_only() {
  const Activity activity{"open", target_.shown};
  if (access(joined(parent_of(target_.path), "").c_str(), F_OK) == 0) base_ = open_parent(target_.path);
  if (struct stat raw{};
      lstat(target_.state.c_str(), &raw) == 0 && S_ISDIR(raw.st_mode) && raw.st_uid == geteuid()) {
    state_ = File{target_.state, O_PATH | O_DIRECTORY | O_NOFOLLOW, Exit::destination};
  }
}

void Workspace::begin() {
  const Activity activity{"write to", target_.state};
  // A run that was killed while it took over another's files holds less than what it left behind.
  if (state_.status_of(state_name::partial) && !state_.status_of(state_name::salvage)) {
    move_entry({state_, state_name::partial}, {state_, state_name::salvage});
  }
  remove_tree(state_, state_name::partial);
  make_directory(state_, state_name::partial, S_IRWXU);
  make_directory(open_directory(state_, state_name::partial), state_name::record, S_IRWXU);
}

void Workspace::clean_up() {
  const Activity activity{"clean up", target_.state};
  if (!probe_.empty()) remove_tree(state_, probe_);
  if (exclusive_) {
    for (const std::string& name : state_.names()) {
      const bool lasts =
          name == state_name::lock || name == state_name::record || name == state_name::copy_of;
      if (!lasts) remove_tree(state_, name);
    }
  }
  if (lock_ && (exclusive_ || set_lock(F_WRLCK)) && state_.names().size() <= 1) {
    remove_tree(state_, state_name::lock);
    rmdir(target_.state.c_str());
  }
  for (auto path = created_.rbegin(); path != created_.rend(); ++path) rmdir(path->c_str());
}

}  // namespace datastage
