// The walk and its lists on ranks that are threads, with limits that are small enough to be reached.

#include "datastage/walk/walk.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <future>
#include <set>

#include "../support/generated_source.hpp"
#include "../support/thread_cluster.hpp"
#include "datastage/walk/list_file.hpp"
#include "datastage/walk/open_dataset.hpp"

using namespace datastage;
using namespace std::string_literals;

namespace {

/// A temporary file with this content.
class TemporaryList {
 public:
  explicit TemporaryList(std::string_view content) {
    close(mkstemp(path.data()));
    save(path, content, Exit::usage);
  }
  TemporaryList(const TemporaryList&) = delete;
  ~TemporaryList() { unlink(path.c_str()); }

  std::string path = std::filesystem::temp_directory_path() / "list-XXXXXX";
};

std::vector<std::string> names_of_list(std::string_view content, std::uint64_t most_names = max_entries) {
  const TemporaryList file{content};
  std::vector<std::string> names;
  ListFile{file.path, most_names}.for_each_name([&](std::string_view name) { names.emplace_back(name); });
  return names;
}

/// Walks a generated source as a job.
struct WalkRig {
  /// Returns rank 0's outcome.
  Outcome run() {
    const auto prepare = [&](const Cluster& /*cluster*/, Options& options, Platform& /*platform*/) {
      options.job.threads = threads;
    };
    const auto act = [&](Engine& engine) { walk_on(engine.job()); };
    return ThreadCluster{nodes, lanes}.run_engine(prepare, act).front();
  }

  void walk_on(Job& job) {
    const Cluster& cluster = job.cluster();
    const auto open = [&](const std::string& /*prefix*/, const std::optional<std::string>& /*ticket*/) {
      return std::make_unique<GeneratedSource>(shape,
                                               [&](std::string_view operation, const std::string& path) {
                                                 if (hook) hook(cluster.rank(), operation, path);
                                               });
    };
    const Walkers walkers{cluster, job.threads(), [&](const auto& work) { job.step(work); }};
    const Dataset dataset = open_dataset(walkers, source, open, Placement::by_name, limits.entries);
    Inspector inspector{dataset, {}};
    const auto lane_of = [&](const Entry& entry) { return digest_of(entry.path()) % lanes; };
    const Manifest entries{walk(walkers, inspector, lane_of, limits)};
    CHECK(inspector.errors.count() == 0);

    const std::lock_guard lock{mutex};
    for (std::uint32_t index = 0; index < entries.size(); ++index) {
      if (entries[index].kind != Kind::file) continue;
      files_by_node[cluster.node].insert(source_path(dataset.operands, entries[index]));
    }
  }

  /// Every `step`th file.
  [[nodiscard]] std::multiset<std::string> files(std::uint64_t step = 1) const {
    std::multiset<std::string> paths;
    for (std::uint64_t file = 0; file < shape.files; file += step) {
      paths.insert("/data" + GeneratedSource{shape}.path_of(file));
    }
    return paths;
  }

  [[nodiscard]] int count_nodes_with(const std::multiset<std::string>& paths) const {
    int count = 0;
    for (const auto& [node, found] : files_by_node) count += found == paths ? 1 : 0;
    return count;
  }

  int nodes = 1;
  int lanes = 1;
  std::size_t threads = 2;
  GeneratedSource::Shape shape;
  WalkLimits limits;
  SourceOptions source{.operands = {"/data"}, .recursive = true};
  std::function<void(WorldRank, std::string_view operation, const std::string& path)> hook;
  std::mutex mutex;
  std::map<NodeId, std::multiset<std::string>> files_by_node;
};

bool is_file_lookup(std::string_view operation, const std::string& path) {
  return operation == "stat" && name_of(path).starts_with('f');
}

}  // namespace

TEST_CASE("walk: small rounds bring every file to every node, however few threads the listings leave") {
  for (const auto& [nodes, lanes, threads] : {std::tuple{1, 1, 1U}, {1, 3, 2U}, {5, 2, 3U}}) {
    WalkRig rig{nodes, lanes, threads, {.files = 3000, .files_per_directory = 500}, {.round_bytes = 20_KiB}};
    CHECK(rig.run().message == "");
    CHECK(rig.count_nodes_with(rig.files()) == nodes);
  }
}

TEST_CASE("walk: a huge directory is looked up while it is listed, and its failure ends the listing") {
  WalkRig rig{
      .nodes = 2, .lanes = 2, .shape = {.files = UINT64_MAX / 2, .files_per_directory = UINT64_MAX / 2}};
  rig.limits.round_bytes = 20_KiB;
  rig.hook = [](WorldRank rank, std::string_view operation, const std::string& path) {
    if (is_file_lookup(operation, path) && rank == WorldRank{3}) throw Error{Exit::usage, "far enough"};
  };
  CHECK(rig.run().message.ends_with("far enough"));
}

TEST_CASE("walk: more entries than the limit are refused once, while they are listed") {
  WalkRig rig{.nodes = 3, .lanes = 2, .shape = {.files = 998}, .limits = {1000, 20_KiB}};
  CHECK(rig.run().message == "");
  for (const std::uint64_t files : {std::uint64_t{999}, UINT64_MAX / 2}) {
    rig.shape = {.files = files, .files_per_directory = files};
    const Outcome outcome = rig.run();
    CHECK(outcome.status == Exit::usage);
    CHECK(outcome.message.ends_with("): the source has more than 1000 entries; stage it in parts"));
  }
}

TEST_CASE("walk: a walker has a lookup in flight on each of its threads") {
  WalkRig rig{.threads = 16, .shape = {.files = 100}};
  std::atomic<std::size_t> started = 0;
  std::promise<void> all_started;
  const std::shared_future<void> release = all_started.get_future();
  rig.hook = [&](WorldRank /*rank*/, std::string_view operation, const std::string& path) {
    if (!is_file_lookup(operation, path)) return;
    if (++started == rig.threads) all_started.set_value();
    if (release.wait_for(std::chrono::seconds{30}) != std::future_status::ready)
      throw Error{Exit::usage, "few"};
  };
  CHECK(rig.run().message == "");
}

TEST_CASE("walk: 256 ranks ask the source, also where they do not divide evenly among the nodes") {
  WalkRig rig{.nodes = 130, .lanes = 2, .threads = 1, .shape = {.files = 2400, .files_per_directory = 30}};
  std::set<WorldRank> asking;
  rig.hook = [&](WorldRank rank, std::string_view /*operation*/, const std::string& /*path*/) {
    const std::lock_guard lock{rig.mutex};
    asking.insert(rank);
  };
  CHECK(rig.run().message == "");
  CHECK(asking.size() == 256);
}

TEST_CASE("walk: all ranks look up the lines of a list, with or without a SOURCE") {
  for (const bool has_source : {true, false}) {
    WalkRig rig{.nodes = 2, .lanes = 2, .shape = {.files = 6000}};
    std::string lines;
    for (const std::string& path : rig.files(2)) lines += path + '\n';
    const TemporaryList list{lines};
    rig.source.files_from = list.path;
    if (!has_source) rig.source.operands.clear();
    std::set<WorldRank> asking;
    rig.hook = [&](WorldRank rank, std::string_view operation, const std::string& path) {
      const std::lock_guard lock{rig.mutex};
      if (is_file_lookup(operation, path)) asking.insert(rank);
    };
    CHECK(rig.run().message == "");
    CHECK(rig.count_nodes_with(rig.files(2)) == 2);
    CHECK(asking.size() == 4);
  }
}

TEST_CASE("a list has the origins that version 1 of the record gave it") {
  const TemporaryList list{"b/c\n/data/a//\nb/c\n"};
  const SourceOptions options{.operands = {"/data"}, .excludes = {"*.tmp"}, .files_from = list.path};
  const auto open = [](const std::string& /*prefix*/, const std::optional<std::string>& /*ticket*/) {
    return std::make_unique<GeneratedSource>(GeneratedSource::Shape{});
  };
  ThreadCluster{2, 2}.run([&](const Cluster& cluster) {
    ThreadPool threads{1};
    const Walkers walkers{cluster, threads, [](const auto& work) { work(); }};
    const auto [filtered, whole] = open_dataset(walkers, options, open, Placement::by_name).version_1_origins;
    CHECK(filtered == digest_of(packed(options.links, "/b/c\0/a\0/b/c\0"s, 1UL, "*.tmp", "generated:/data")));
    CHECK(whole == digest_of(packed(options.links, "", 0UL, "generated:/data")));
  });
}

TEST_CASE("a list is cleaned unless NUL ends its names") {
  using Names = std::vector<std::string>;
  CHECK((names_of_list("\xEF\xBB\xBF"s + "a b\r\n\r\n\t c \rd") == Names{"a b", "c", "d"}));
  CHECK((names_of_list(" a\n\0b\0"s) == Names{" a\n", "b"}));
  CHECK((names_of_list(std::string(3_MiB, '\n') + "late") == Names{"late"}));
}

TEST_CASE("a list's names are whole across the pieces in which it is read, and their number is limited") {
  for (const char separator : {'\n', '\0'}) {
    std::vector<std::string> names;
    std::string content;
    while (content.size() < 2500_KiB) {
      names.push_back(fmt::format("{:0300}", names.size()));
      content += names.back() + separator;
    }
    CHECK((names_of_list(content, names.size()) == names));
    CHECK_THROWS_AS(names_of_list(content, names.size() - 1), Error);
  }
}

TEST_CASE("a list of paths is the same after it has travelled page by page") {
  const auto path_at = [](std::uint32_t index) { return fmt::format("d{}//{}/", index % 7, index); };
  PathList original;
  for (std::uint32_t index = 0; index < 70'000; ++index) original.add(split_path(path_at(index)));
  PathList copy;
  copy.unpack_parents(original.pack_parents());
  for (std::size_t page = 0; page < original.page_count(); ++page) copy.unpack_page(original.pack_page(page));
  copy.free_before(40'000);

  REQUIRE(copy.size() == original.size());
  CHECK(copy.parent_ids().size() == 7);
  std::uint32_t equal = 0;
  for (std::uint32_t index = 40'000; index < copy.size(); ++index)
    equal += copy[index] == path_at(index) ? 1 : 0;
  CHECK(equal == 30'000);
}
