#include "datastage/source/posix.hpp"

#include <unistd.h>

#include "datastage/sys/file.hpp"

namespace datastage {
namespace {

class PosixFile final : public SourceFile {
 public:
  explicit PosixFile(File file) : file_{std::move(file)} {}

  std::size_t read(std::span<std::byte> into, std::uint64_t offset) override {
    return file_.read(into, offset);
  }
  Status status() override { return file_.status(); }
  std::vector<Range> data_ranges(std::uint64_t size) override { return file_.data_ranges(size); }

 private:
  File file_;
};

class PosixSource final : public Source {
 public:
  [[nodiscard]] std::string prefix() const override { return {}; }
  std::string ticket() override { return {}; }

  Status status(const std::string& path) override {
    struct stat raw {};
    if (lstat(path.c_str(), &raw) < 0) throw io_error(Exit::source, "stat", path);
    return status_from(raw);
  }

  std::string read_link(const std::string& path) override { return root_.read_link(path.substr(1)); }

  void list(const std::string& directory, const std::function<void(std::string_view)>& visit) override {
    File{directory, O_PATH | O_DIRECTORY, Exit::source}.list(visit);
  }

  void check_readable(const std::string& path, const Status& status) override {
    constexpr mode_t everybody = S_IRUSR | S_IRGRP | S_IROTH;
    if ((status.mode & everybody) == everybody) return;  // Saves most files a round trip.
    if (faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) < 0) throw io_error(Exit::source, "read", path);
  }

  std::unique_ptr<SourceFile> open(const std::string& path, Caching caching) override {
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | (caching == Caching::direct ? O_DIRECT : 0);
    File file{path, flags, Exit::source};
    if (caching == Caching::direct) file.use_cache_if_full();
    return std::make_unique<PosixFile>(std::move(file));
  }

 private:
  File root_{"/", O_PATH | O_DIRECTORY, Exit::source};
};

}  // namespace

std::unique_ptr<Source> posix_source() { return std::make_unique<PosixSource>(); }

}  // namespace datastage
