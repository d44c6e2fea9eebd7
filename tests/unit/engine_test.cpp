// Whole runs of the engine on ranks that are threads, from a generated source to real directories.

#include <doctest/doctest.h>

#include <filesystem>

#include "../support/generated_source.hpp"
#include "../support/thread_cluster.hpp"
#include "datastage/stage/stage.hpp"
#include "datastage/verify/verify.hpp"

using namespace datastage;

namespace {

/// A cluster of threads, with a directory for each node.
class StagingRig {
 public:
  StagingRig(int nodes, int lanes, GeneratedSource::Shape shape)
      : nodes_{nodes}, lanes_{lanes}, shape_{shape} {
    REQUIRE(mkdtemp(root_.data()) != nullptr);
  }
  StagingRig(const StagingRig&) = delete;
  ~StagingRig() { std::filesystem::remove_all(root_); }

  /// The outcome, which must be the same on all ranks.
  Outcome run(const std::function<void(Engine&)>& act) {
    const auto prepare = [&](const Cluster& cluster, Options& options, Platform& platform) {
      options.source = {.operands = {"/data"}, .recursive = true};
      options.destination = copy_on(cluster.node.value());
      options.form = Form::exact;
      options.memory_bytes = 8_MiB;
      platform.open_source = [&](const std::string& /*prefix*/,
                                 const std::optional<std::string>& /*ticket*/) {
        return std::make_unique<GeneratedSource>(shape_,
                                                 [&](std::string_view operation, const std::string& path) {
                                                   if (hook) hook(cluster.node, operation, path);
                                                 });
      };
    };
    const std::vector<Outcome> outcomes = ThreadCluster{nodes_, lanes_}.run_engine(prepare, act);
    CHECK(std::ranges::count(outcomes, outcomes.front().status, &Outcome::status) == std::ssize(outcomes));
    CHECK(std::ranges::count(outcomes, outcomes.front().message, &Outcome::message) == std::ssize(outcomes));
    return outcomes.front();
  }

  [[nodiscard]] std::string copy_on(int node) const { return fmt::format("{}/n{}/data", root_, node); }

  [[nodiscard]] int count_exact_copies() const {
    const GeneratedSource source{shape_};
    std::vector<bool> is_exact(nodes_, true);
    for (std::uint64_t file = 0; file < shape_.files; ++file) {
      std::string content(source.size_of(file), '\0');
      for (std::size_t at = 0; at < content.size(); ++at)
        content[at] = static_cast<char>(GeneratedSource::byte_of(file, at));
      for (int node = 0; node < nodes_; ++node) {
        if (try_read(copy_on(node) + source.path_of(file)) != content) is_exact[node] = false;
      }
    }
    return static_cast<int>(std::ranges::count(is_exact, true));
  }

  [[nodiscard]] int count_published() const {
    int count = 0;
    for (int node = 0; node < nodes_; ++node) count += std::filesystem::exists(copy_on(node)) ? 1 : 0;
    return count;
  }

  std::function<void(NodeId, std::string_view operation, const std::string& path)> hook;

 private:
  int nodes_;
  int lanes_;
  GeneratedSource::Shape shape_;
  std::string root_ = std::filesystem::temp_directory_path() / "engine-XXXXXX";
};

}  // namespace

TEST_CASE("engine: every node gets every byte, at many sizes") {
  for (const auto& [nodes, lanes] : {std::pair{1, 1}, {1, 3}, {2, 2}, {7, 2}, {35, 1}}) {
    StagingRig rig{
        nodes, lanes, {.files = 12, .files_per_directory = 5, .largest_bytes = nodes < 10 ? 2_MiB : 100_KiB}};
    CHECK(rig.run(stage).message == "");
    CHECK(rig.count_exact_copies() == nodes);
  }
}

TEST_CASE("engine: the walk looks each entry up once, and every lane has its share on every node") {
  for (const auto& [nodes, lanes] : {std::pair{1, 2}, {3, 3}, {40, 2}, {300, 1}}) {
    StagingRig rig{nodes, lanes, {.files = 900, .files_per_directory = 800}};
    std::atomic<int> lookups = 0;
    rig.hook = [&](NodeId /*node*/, std::string_view operation, const std::string& path) {
      if (operation == "stat" && name_of(path).starts_with('f')) ++lookups;
    };
    const Outcome outcome = rig.run([](Engine& engine) {
      engine.with_workload(Engine::Access::read_only, [&](Workload& workload) {
        const Cluster& cluster = engine.job().cluster();
        const Manifest& entries = workload.catalog.share.entries;
        Digest paths = 0;
        for (std::uint32_t index = 0; index < entries.owned(); ++index)
          paths += digest_of(entries[index].path());
        CHECK(cluster.lane_comm->is_same_everywhere(paths));
        CHECK(cluster.node_comm->reduced(entries.owned(), Reduce::sum) == 900 + 3);
      });
    });
    CHECK(outcome.message == "");
    CHECK(lookups == 900);
  }
}

TEST_CASE("engine: a file that cannot be read fails every rank alike, publishes nothing, and is resumed") {
  for (const auto& [nodes, lanes] : {std::pair{1, 2}, {3, 2}, {34, 1}}) {
    StagingRig rig{nodes, lanes, {.files = 40, .largest_bytes = 30'000}};
    rig.hook = [](NodeId /*node*/, std::string_view operation, const std::string& path) {
      if (operation == "read" && path.ends_with("17")) throw io_error(Exit::source, "read", path, EIO);
    };
    const Outcome outcome = rig.run(stage);
    CHECK(outcome.status == Exit::source);
    CHECK(outcome.message.find("17': Input/output error") != std::string::npos);
    CHECK(rig.count_published() == 0);
    rig.hook = {};
    CHECK(rig.run(stage).message == "");
    CHECK(rig.count_exact_copies() == nodes);
  }
}

TEST_CASE("engine: the failures of many ranks make one message") {
  StagingRig rig{200, 2, {}};
  const Outcome outcome = rig.run([](Engine& engine) {
    // Within the step, a rank could hear of the others' failure before it has come to its own.
    if (engine.job().cluster().node.value() >= 150)
      engine.job().failure().record(Exit::destination, "the disk is full");
    engine.job().step([] {});
    FAIL("a step that failed has returned");
  });
  CHECK(outcome.status == Exit::destination);
  CHECK(outcome.message ==
        "datastage: error on n150 (rank 300, phase start): the disk is full\n  likewise on n[151-199]");
}

TEST_CASE("engine: warm nodes feed a cold one without the source") {
  StagingRig rig{5, 2, {.files = 20, .largest_bytes = 1500_KiB}};
  REQUIRE(rig.run(stage).message == "");
  std::filesystem::remove_all(std::filesystem::path{rig.copy_on(3)}.parent_path());
  rig.hook = [](NodeId /*node*/, std::string_view operation, const std::string& /*path*/) {
    CHECK(operation != "read");
  };
  CHECK(rig.run(stage).message == "");
  CHECK(rig.count_exact_copies() == 5);
}
