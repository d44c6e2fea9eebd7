#include "datastage/compare/scratch.hpp"

#include <ftw.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "datastage/sink/tree.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// True if this call made it.
bool make_private_directory(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0) return true;
  if (errno != EEXIST) throw io_error(Exit::destination, "create", path);
  return false;
}

void empty_scratch_directory(const std::string& path, std::string_view but = {}) {
  const File directory{path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, Exit::destination};
  for (const std::string& name : directory.names()) {
    if (name != but) remove_tree(directory, name);
  }
}

}  // namespace

ScratchDirectory::ScratchDirectory(const std::string& scratch, const std::string& token)
    : path_{std::filesystem::path{scratch} / ("datastage-compare." + token)} {
  if (token.empty() ||
      !std::ranges::all_of(token, [](unsigned char letter) { return std::isalnum(letter); })) {
    throw Error{Exit::usage, quote(token) + " does not name a comparison"};
  }
}

std::string ScratchDirectory::copy_of(const std::string& run) const { return path_ + "/" + run + "/copy"; }

bool ScratchDirectory::make_room_for(const std::string& run) const {
  const std::filesystem::path scratch = std::filesystem::path{path_}.parent_path();
  std::error_code error;
  std::filesystem::create_directories(scratch, error);
  if (error) throw io_error(Exit::destination, "create", scratch.native(), error.value());
  make_private_directory(path_);
  if (!make_private_directory(path_ + "/" + run)) return false;
  empty_scratch_directory(path_, run);
  return true;
}

bool ScratchDirectory::is_first_to_start(const std::string& run) const {
  return make_private_directory(path_ + "/" + run + "/started");
}

void ScratchDirectory::remove() const {
  // Only one rank of the node can rename it, and that one deletes it.
  const std::string renamed = path_ + ".deleting";
  if (rename(path_.c_str(), renamed.c_str()) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return;
    throw io_error(Exit::destination, "delete", path_);
  }
  empty_scratch_directory(renamed);
  if (rmdir(renamed.c_str()) != 0) throw io_error(Exit::destination, "delete", renamed);
}

void evict_from_cache(const std::string& path) {
  // What cannot be read is for datastage to report, or to exclude.
  const auto evict = [](const char* file, const struct stat* status, int type, FTW* /*where*/) {
    if (type != FTW_F || !S_ISREG(status->st_mode)) return 0;
    const int descriptor = open(file, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0) return 0;
    // Dirty pages would stay, and a dataset that was just written has some.
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT);
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
    return 0;
  };
  nftw(path.c_str(), evict, /*descriptors=*/64, /*flags=*/0);
}

}  // namespace datastage
