// What every Source must do. The cases write through a folder and read through the Source.
// By default that is POSIX. DATASTAGE_TEST_SOURCE names other storage, and DATASTAGE_TEST_MOUNT the folder
// that shows it; the cases keep to a subfolder of their own.

#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <random>
#include <thread>
#include <tuple>

#include "datastage/source/connect.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/sys/thread_pool.hpp"
#include "datastage/walk/resolve.hpp"

namespace datastage {
namespace {

class SourceUnderTest {
 public:
  SourceUnderTest() {
    const std::string mount =
        environment("DATASTAGE_TEST_MOUNT").value_or(std::filesystem::temp_directory_path());
    folder_ = joined(mount, "datastage-conformance.XXXXXX");
    REQUIRE(mkdtemp(folder_.data()) != nullptr);
    const Location location = locate(environment("DATASTAGE_TEST_SOURCE").value_or(mount));
    base = joined(location.path, name_of(folder_));
    source = open_source(location.prefix, std::nullopt);
  }
  ~SourceUnderTest() { std::filesystem::remove_all(folder_); }

  /// Where the Source has an entry, and where this test writes it.
  [[nodiscard]] std::string at(std::string_view name) const { return joined(base, name); }
  [[nodiscard]] std::string local(std::string_view name) const { return joined(folder_, name); }

  void make_directory(std::string_view name) const { std::filesystem::create_directories(local(name)); }
  void make_link(std::string_view name, const std::string& target) const {
    std::filesystem::create_symlink(target, local(name));
  }
  void write(std::string_view name, std::string_view bytes, std::uint64_t offset = 0) const {
    File file{local(name), O_WRONLY | O_CREAT, Exit::destination, S_IRUSR | S_IWUSR};
    file.write(std::as_bytes(std::span{bytes}), offset);
    file.close();
  }

  [[nodiscard]] std::vector<std::string> sorted_names(const std::string& directory) const {
    std::vector<std::string> names;
    source->list(directory, [&](std::string_view name) { names.emplace_back(name); });
    std::ranges::sort(names);
    return names;
  }

  std::string base;
  std::unique_ptr<Source> source;

 private:
  std::string folder_;
};

std::string source_noise(std::size_t size) {
  std::mt19937 generator{size};
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(generator()); });
  return bytes;
}

std::string read_source(SourceFile& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, 'x');
  bytes.resize(file.read(std::as_writable_bytes(std::span{bytes}), offset));
  return bytes;
}

/// The errno of the failure, which must blame the source and contain `named`.
int source_errno(const std::string& named, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    CAPTURE(error.what());
    CHECK(error.status() == Exit::source);
    CHECK(std::string_view{error.what()}.find(named) != std::string_view::npos);
    return error.code();
  }
  return 0;
}

#define SOURCE_CASE(name) TEST_CASE_FIXTURE(SourceUnderTest, "source conformance: " name)

SOURCE_CASE("status gives kind, mode, size and mtime") {
  write("file", "12345");
  make_directory("directory");
  REQUIRE(chmod(local("file").c_str(), 0754) == 0);
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {1'600'000'000, 123'456'789}}};
  REQUIRE(utimensat(AT_FDCWD, local("file").c_str(), times.data(), 0) == 0);

  for (const Status& file :
       {source->status(at("file")), source->open(at("file"), Caching::buffered)->status()}) {
    CHECK(file.kind == Kind::file);
    CHECK(file.mode == 0754);
    CHECK(file.size == 5);
    CHECK(file.names == 1);
    CHECK(file.mtime == Timestamp{1'600'000'000, 123'456'789});
    CHECK_NOTHROW(source->check_readable(at("file"), file));
  }
  CHECK(source->status(at("directory")).kind == Kind::directory);
  CHECK(source->status("/").kind == Kind::directory);
}

SOURCE_CASE("status agrees with the mount after each kind of change") {
  const auto check_against_mount = [&](const char* name) {
    const Status own = source->status(at(name));
    const Status mounted = File{local(name), O_PATH | O_NOFOLLOW, Exit::source}.status(Attributes::fresh);
    CHECK(std::tie(own.mode, own.owner, own.group) == std::tie(mounted.mode, mounted.owner, mounted.group));
    CHECK(std::tie(own.mtime, own.ctime) == std::tie(mounted.mtime, mounted.ctime));
  };
  const std::vector<std::function<void()>> changes{
      [&] { write("file", ""); },
      [&] { write("file", "bytes"); },
      [&] { std::filesystem::last_write_time(local("file"), {}); },
      [&] { std::filesystem::permissions(local("file"), std::filesystem::perms::owner_all); },
      [&] { write("file", "other"); },
      [&] { std::filesystem::resize_file(local("file"), 2); }};
  make_link("link", "file");
  for (const auto& change : changes) {
    change();
    for (const char* name : {"file", "link", ""}) check_against_mount(name);
  }
}

SOURCE_CASE("resolving reaches the same entry by every way") {
  make_directory("a/b");
  make_link("a/b/up", "../..");
  make_link("absolute", at("a"));
  make_link("chain", "absolute/./b");
  make_link("loop", "loop");
  const auto inode = [&](const char* name) {
    return resolve(*source, base, name).status.value_or(Status{}).inode;
  };

  CHECK(inode("a") != inode("a/b"));
  for (const char* same : {"a/", "a/.", "a/b/..", ".//a", "a/b/up/a", "absolute/", "chain/.."}) {
    CAPTURE(same);
    CHECK(inode(same) == inode("a"));
  }
  CHECK(source_errno(source->prefix() + at("loop"), [&] { (void)inode("loop/below"); }) == ELOOP);
}

SOURCE_CASE("a link in the last component is never followed") {
  write("file", "bytes");
  const std::string long_target = "../" + std::string(250, 'n') + "/" + std::string(250, 'm');
  make_link("link", "file");
  make_link("dangling", long_target);

  CHECK(source->status(at("link")).kind == Kind::link);
  CHECK(source->status(at("dangling")).kind == Kind::link);
  CHECK(source->read_link(at("link")) == "file");
  CHECK(source->read_link(at("dangling")) == long_target);
  CHECK(source_errno(at("link"), [&] { (void)source->open(at("link"), Caching::buffered); }) == ELOOP);
  CHECK(source_errno(at("file"), [&] { (void)source->read_link(at("file")); }) == EINVAL);
}

SOURCE_CASE("failures give the path and the errno") {
  write("file", "");
  const auto stat_errno = [&](const std::string& name, const std::string& below = "") {
    return source_errno(source->prefix() + at(name), [&] { (void)source->status(at(name) + below); });
  };

  CHECK(stat_errno("missing") == ENOENT);
  CHECK(stat_errno("missing", "/below") == ENOENT);
  CHECK(stat_errno("file", "/below") == ENOTDIR);
  CHECK(stat_errno("file", "/") == ENOTDIR);
  CHECK(stat_errno(std::string(300, 'n')) == ENAMETOOLONG);
  CHECK(source_errno(at("file"), [&] { (void)sorted_names(at("file")); }) == ENOTDIR);
  CHECK(source_errno(at("missing"), [&] { (void)sorted_names(at("missing")); }) == ENOENT);
  CHECK(source_errno(at("missing"), [&] { (void)source->open(at("missing"), Caching::direct); }) == ENOENT);
}

SOURCE_CASE("a listing gives every name once, one at a time") {
  CHECK(sorted_names(base).empty());

  std::vector<std::string> names{".hidden", "two words", "line\nbreak", "\xff\xfe", std::string(255, 'n')};
  for (int index = 0; index < 2500; ++index) names.push_back(std::to_string(index));
  for (const std::string& name : names) write(name, "");
  std::ranges::sort(names);
  CHECK(sorted_names(base) == names);

  std::atomic<int> inside{0};
  std::atomic<bool> overlapped{false};
  source->list(base, [&](std::string_view) {
    if (++inside > 1) overlapped = true;
    std::this_thread::sleep_for(std::chrono::microseconds{1});
    --inside;
  });
  CHECK_FALSE(overlapped);
}

SOURCE_CASE("a visitor's exception ends the listing and comes out unchanged") {
  for (int index = 0; index < 100; ++index) write(std::to_string(index), "");
  int visits = 0;
  const auto refuse = [&](std::string_view) { throw std::range_error{std::to_string(++visits)}; };
  CHECK_THROWS_WITH_AS(source->list(base, refuse), "1", std::range_error);
  CHECK(visits == 1);
}

SOURCE_CASE("reads fall short only at the end of the file") {
  const std::string bytes = source_noise(2_MiB + 4097);  // Spans three of DAOS's default chunks.
  write("file", bytes);
  write("empty", "");

  for (const Caching caching : {Caching::buffered, Caching::direct}) {
    const auto file = source->open(at("file"), caching);
    CHECK((read_source(*file, 0, 4_MiB) == bytes));
    CHECK((read_source(*file, 1_MiB - 3, 7) == bytes.substr(1_MiB - 3, 7)));
    CHECK((read_source(*file, bytes.size() - 1, 4096) == bytes.substr(bytes.size() - 1)));
    CHECK(read_source(*file, bytes.size(), 4096).empty());
    CHECK(read_source(*file, 5_GiB, 4096).empty());
    CHECK(read_source(*file, 0, 0).empty());
    CHECK(read_source(*source->open(at("empty"), caching), 0, 4096).empty());
  }
}

SOURCE_CASE("holes read as zeros, and data ranges cover the data") {
  write("sparse", "head");
  write("sparse", "tail", 5_GiB);
  const auto file = source->open(at("sparse"), Caching::buffered);

  CHECK(file->status().size == 5_GiB + 4);
  CHECK((read_source(*file, 0, 2_MiB) == "head" + std::string(2_MiB - 4, '\0')));
  CHECK((read_source(*file, 5_GiB - 2_MiB, 3_MiB) == std::string(2_MiB, '\0') + "tail"));
  const std::vector<Range> ranges = file->data_ranges(5_GiB + 4);
  REQUIRE_FALSE(ranges.empty());
  CHECK((ranges.front().begin == 0 && ranges.front().end >= 4));
  CHECK((ranges.back().begin <= 5_GiB && ranges.back().end == 5_GiB + 4));
}

SOURCE_CASE("an open file shows that it was cut short") {
  write("file", "0123456789");
  const auto file = source->open(at("file"), Caching::buffered);
  REQUIRE(source->status(at("file")).size == 10);
  std::filesystem::resize_file(local("file"), 4);

  CHECK(read_source(*file, 0, 10) == "0123");
  CHECK(file->status().size == 4);
  CHECK(source->status(at("file")).size == 4);
}

SOURCE_CASE("an open file's status is never older than the call") {
  write("file", "");
  const auto file = source->open(at("file"), Caching::buffered);
  std::atomic<int> stale{0};
  ThreadPool{16}.for_each(500, [&](std::size_t offset) {
    write("file", "x", offset);
    stale += file->status().size <= offset ? 1 : 0;
  });
  CHECK(stale == 0);
}

SOURCE_CASE("64 threads share the source and its files") {
  constexpr std::size_t count = 1200;  // More directories than a source keeps open.
  const auto name = [](std::size_t index) { return "d/" + std::to_string(index); };
  const std::string bytes = source_noise(count * 100);
  write("shared", bytes);
  for (std::size_t index = 0; index < count; ++index) {
    make_directory(name(index));
    write(name(index) + "/file", name(index));
  }

  const auto shared = source->open(at("shared"), Caching::buffered);
  std::atomic<std::size_t> right{0};
  ThreadPool{64}.for_each(count, [&](std::size_t index) {
    const std::string path = at(name(index) + "/file");
    right += source->status(path).size == name(index).size() &&
             read_source(*source->open(path, Caching::buffered), 0, 100) == name(index) &&
             read_source(*shared, index * 100, 100) == bytes.substr(index * 100, 100) &&
             (index % 16 != 0 || sorted_names(at(name(index))) == std::vector<std::string>{"file"});
  });
  CHECK(right == count);
}

SOURCE_CASE("a ticket gives access to the same storage") {
  write("file", "bytes");
  auto other = open_source(source->prefix(), source->ticket());

  CHECK(other->prefix() == source->prefix());
  CHECK(other->status(at("file")).inode == source->status(at("file")).inode);
  CHECK(read_source(*other->open(at("file"), Caching::buffered), 0, 10) == "bytes");
  other.reset();
  CHECK(source->status(at("file")).size == 5);
}

}  // namespace
}  // namespace datastage
