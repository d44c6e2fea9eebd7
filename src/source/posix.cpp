#include "datastage/source/posix.hpp"

#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>
#include <tuple>

#include "datastage/source/mount_table.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

/// A write through mmap changes the ctime only if its page is clean. This cleans all pages of a file that is
/// being written on this host, so that any later write shows.
void clean_pages(const File& file, bool is_on_overlay) {
  constexpr unsigned start_writing = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE;
  file.attempt(Activity::sync, {}, [&](int descriptor) {
    // The cheaper call does not reach the file below an overlay.
    return is_on_overlay ? fdatasync(descriptor) : sync_file_range(descriptor, 0, 0, start_writing);
  });
}

class PosixFile final : public SourceFile {
 public:
  explicit PosixFile(File file) : file_{std::move(file)} {}

  std::size_t read(std::span<std::byte> into, std::uint64_t offset) override {
    return file_.read(into, offset);
  }
  bool ends_at(std::uint64_t size) override { return file_.ends_at(size); }
  Status status() override { return file_.status(Attributes::fresh); }
  std::vector<Range> data_ranges(std::uint64_t size) override { return file_.data_ranges(size); }

 private:
  File file_;
};

class PosixSource final : public Source {
 public:
  [[nodiscard]] std::string prefix() const override { return {}; }
  [[nodiscard]] bool is_mounted() const override { return true; }
  std::string ticket() override { return {}; }

  Status status(const std::string& path) override { return status_from(path, Attributes::fresh); }

  Status quick_status(const std::string& path) override {
    return status_from(path, needs_lookup(path) ? Attributes::cached : Attributes::fresh);
  }

  VolumeTraits volume(const std::string& path, const Status& status) override {
    const std::lock_guard lock{mutex_};
    if (!volumes_.contains(status.device)) {
      // The lookup that gave the status may have been the one that mounted it.
      const bool is_automounted = mounts_.type_at(path) == "autofs";
      volumes_[status.device] = (is_automounted ? MountTable{} : mounts_).traits_of(path, status);
    }
    return volumes_[status.device];
  }

  std::string acl(const std::string& path) override { return anywhere_.acl_of(path); }
  [[nodiscard]] bool enforces_modes() const override { return true; }
  std::string read_link(const std::string& path) override { return anywhere_.read_link(path); }

  void list(const std::string& directory, const std::function<void(std::string_view)>& visit) override {
    File{directory, O_PATH | O_DIRECTORY, Exit::source}.list(visit);
  }

  void check_readable(const std::string& path, const Status& status) override {
    constexpr mode_t everybody = S_IRUSR | S_IRGRP | S_IROTH;
    if ((status.mode & everybody) == everybody) return;  // Saves most files a round trip.
    anywhere_.call("read", path, [&](int at) { return faccessat(at, path.c_str(), R_OK, AT_EACCESS); });
  }

  std::unique_ptr<SourceFile> open(const std::string& path, Caching caching) override {
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | (caching == Caching::direct ? O_DIRECT : 0);
    File file{path, flags, Exit::source};
    file.make_blocking();
    if (mounts_.opens_from_cache(path)) std::ignore = file.status(Attributes::fresh);
    clean_pages(file, mounts_.type_at(path) == "overlay");
    if (caching == Caching::direct) file.use_cache_if_full();
    return std::make_unique<PosixFile>(std::move(file));
  }

 private:
  /// Whether the kernel must ask a server for this very name, which brings fresh attributes along.
  [[nodiscard]] bool needs_lookup(const std::string& path) const {
    if (mounts_.is_local(path)) return false;
    const bool knows_parent = anywhere_.has_cached(joined(parent_of(path), "")).value_or(false);
    return knows_parent && !anywhere_.has_cached(path).value_or(true);
  }

  [[nodiscard]] Status status_from(const std::string& path, Attributes attributes) const {
    // What was written just before this run must show.
    if (since(connected_) < longest_time_lag && mounts_.has_lagging_times(path)) {
      std::this_thread::sleep_until(connected_ + longest_time_lag);
    }
    const auto status = anywhere_.status_of(path, attributes);
    if (!status) throw io_error(Exit::source, "stat", path, ENOENT);
    return *status;
  }

  File anywhere_ = File::working_directory(Exit::source);
  Clock::time_point connected_ = Clock::now();
  MountTable mounts_;
  std::mutex mutex_;
  std::map<std::uint64_t, VolumeTraits> volumes_;  ///< By device.
};

}  // namespace

std::unique_ptr<Source> posix_source() { return std::make_unique<PosixSource>(); }

}  // namespace datastage
