#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <functional>

#include "datastage/source/source.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

/// A source that exists only as arithmetic. /data holds numbered directories, which hold numbered files.
/// The path of a file below /data is 60 bytes long.
class GeneratedSource final : public Source {
 public:
  struct Shape {
    std::uint64_t files = 0;
    std::uint64_t files_per_directory = 1000;
    std::uint64_t largest_bytes = 200'000;
  };

  /// Is told of each lookup, listing and read, and may throw or wait.
  using Hook = std::function<void(std::string_view operation, const std::string& path)>;

  explicit GeneratedSource(Shape shape, Hook hook = {}) : shape_{shape}, hook_{std::move(hook)} {}

  /// Below /data.
  [[nodiscard]] std::string path_of(std::uint64_t file) const {
    return fmt::format("/d{:09}/f{:047}", file / shape_.files_per_directory, file);
  }
  [[nodiscard]] std::uint64_t size_of(std::uint64_t file) const {
    return 1 + mix(file) % shape_.largest_bytes;
  }
  [[nodiscard]] static std::byte byte_of(std::uint64_t file, std::uint64_t offset) {
    return static_cast<std::byte>((offset ^ offset >> 9U ^ offset >> 17U) + file * 31);
  }

  [[nodiscard]] std::string prefix() const override { return "generated:"; }
  [[nodiscard]] bool is_mounted() const override { return false; }
  std::string ticket() override { return {}; }

  Status status(const std::string& path) override {
    if (hook_) hook_("stat", path);
    const auto file = file_at(path);
    constexpr Timestamp long_ago{1'600'000'000, 1};
    Status status{.kind = Kind::directory,
                  .mode = 0755,
                  .owner = geteuid(),
                  .group = getegid(),
                  .inode = digest_of(path),
                  .mtime = long_ago,
                  .ctime = long_ago};
    if (!file) return status;
    status.kind = Kind::file;
    status.mode = 0644;
    status.size = status.allocated_bytes = size_of(*file);
    return status;
  }

  VolumeTraits volume(const std::string& /*path*/, const Status& /*status*/) override { return {}; }
  std::string acl(const std::string& /*path*/) override { return {}; }
  [[nodiscard]] bool enforces_modes() const override { return true; }
  std::string read_link(const std::string& path) override {
    throw io_error(Exit::source, "read the link", path, EINVAL);
  }
  void check_readable(const std::string& /*path*/, const Status& /*status*/) override {}

  void list(const std::string& directory, const std::function<void(std::string_view)>& visit) override {
    if (hook_) hook_("list", directory);
    const std::uint64_t each = shape_.files_per_directory;
    if (directory == "/data") {
      for (std::uint64_t file = 0; file < shape_.files; file += each)
        visit(name_of(parent_of(path_of(file))));
      return;
    }
    const std::uint64_t first = parse_number(name_of(directory).substr(1)).value_or(0) * each;
    for (std::uint64_t file = first; file < std::min(first + each, shape_.files); ++file)
      visit(name_of(path_of(file)));
  }

  std::unique_ptr<SourceFile> open(const std::string& path, Caching /*caching*/) override {
    return std::make_unique<GeneratedFile>(*this, path);
  }

 private:
  class GeneratedFile final : public SourceFile {
   public:
    GeneratedFile(GeneratedSource& source, std::string path)
        : source_{source}, path_{std::move(path)}, number_{file_at(path_).value_or(0)} {}

    std::size_t read(std::span<std::byte> into, std::uint64_t offset) override {
      if (source_.hook_) source_.hook_("read", path_);
      const std::uint64_t size = source_.size_of(number_);
      const std::size_t count = std::min<std::uint64_t>(into.size(), size - std::min(size, offset));
      for (std::size_t at = 0; at < count; ++at) into[at] = byte_of(number_, offset + at);
      return count;
    }
    bool ends_at(std::uint64_t size) override { return size >= source_.size_of(number_); }
    Status status() override { return source_.status(path_); }
    std::vector<Range> data_ranges(std::uint64_t size) override { return {{0, size}}; }

   private:
    GeneratedSource& source_;
    std::string path_;
    std::uint64_t number_;
  };

  static std::uint64_t mix(std::uint64_t number) { return (number + 1) * 0x9e3779b97f4a7c15U >> 20U; }
  static std::optional<std::uint64_t> file_at(std::string_view path) {
    return name_of(path).starts_with('f') ? parse_number(name_of(path).substr(1)) : std::nullopt;
  }

  Shape shape_;
  Hook hook_;
};

}  // namespace datastage
