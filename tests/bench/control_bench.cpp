// control-bench NODES LANES ENTRIES: runs the real control plane on ranks that are threads and a generated
// source, and prints what it costs as JSON.
//
// The ranks walk, survey an empty destination, find the demand as if one node held everything, and then deal,
// report and announce every chunk of a first run. No file data moves.

#include <malloc.h>

#include <atomic>
#include <cstdlib>

#include "../support/generated_source.hpp"
#include "../support/thread_cluster.hpp"
#include "datastage/engine/pipeline.hpp"
#include "datastage/stage/demand.hpp"
#include "datastage/stage/survey.hpp"

namespace {

using namespace datastage;

constexpr int most_nodes = 4096;

struct NodeMemory {
  std::atomic<std::int64_t> bytes;
  std::atomic<std::int64_t> peak_bytes;
};
std::array<NodeMemory, most_nodes + 1> memory_of_node;  // The last is for the benchmark's own thread.

/// Precedes each allocation, which another node's thread may free.
struct alignas(std::max_align_t) Allocation {
  NodeMemory* memory;
  std::int64_t bytes;
};

NodeMemory& memory_of_this_thread() {
  thread_local NodeMemory* memory = nullptr;
  if (memory == nullptr) {
    std::array<char, 16> name{};
    prctl(PR_GET_NAME, name.data());
    memory = &memory_of_node.at(name[0] == 'n' ? std::atoi(&name[1]) : most_nodes);
  }
  return *memory;
}

class NoIo final : public ChunkIo {
 public:
  void read(const Chunk& /*chunk*/, Extents /*extents*/, std::span<std::byte> /*slot*/) override {}
  void write(const Chunk& /*chunk*/, Extents /*extents*/, std::span<std::byte> /*slot*/,
             NodeId /*reader*/) override {}
};

void run_control_plane(Engine& engine, Workload& workload) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  const Share& share = workload.catalog.share;
  Store store{job.threads(), workload.workspace, share};
  Leftovers leftovers{job, workload, store, Removal::by_rule};
  survey(job, engine.options(), workload.dataset, store, leftovers, History::Partial::of_earlier_run);
  for (std::uint64_t block = 0; block < share.blocks && cluster.is_on_first_node(); ++block) {
    store.blocks.learn_digest(block, block + 1);
    store.blocks.set_held(block, Held::published);
  }
  ensure(find_demand(*cluster.lane_comm, share, store.blocks, Spread::to_all).groups.size() <= 3,
         "the cold nodes are alike");
  Exchange& exchange = engine.connect_lane();
  exchange.fit(share.blocks);
  exchange.allocate();
  const auto list = std::make_shared<ReadList>(share, Demand{}, exchange.sizing);
  ensure(cluster.lane_comm->is_same_everywhere(list->digest()), "all nodes have the same list of reads");
  Pipeline pipeline{job, exchange, {.nodes_with_source = cluster.nodes()}, engine.stats().pipeline};
  pipeline.add({list, std::make_shared<NoIo>()});
  pipeline.close();
  job.drive(pipeline);
  engine.stats().moved_bytes = store.blocks.bytes_on_any_node(cluster, [](std::uint64_t) { return true; });
  ensure(engine.stats().moved_bytes == workload.catalog.bytes, "the lanes carry all bytes");
}

}  // namespace

void* operator new(std::size_t bytes) {
  auto* const allocation = static_cast<Allocation*>(std::malloc(sizeof(Allocation) + bytes));
  if (allocation == nullptr) throw std::bad_alloc{};
  NodeMemory& memory = memory_of_this_thread();
  *allocation = {&memory, static_cast<std::int64_t>(bytes)};
  const std::int64_t now = memory.bytes += allocation->bytes;
  if (now > memory.peak_bytes) memory.peak_bytes = now;
  return allocation + 1;
}

[[gnu::noinline]] void operator delete(void* address) noexcept {
  if (address == nullptr) return;
  Allocation* const allocation = static_cast<Allocation*>(address) - 1;
  allocation->memory->bytes -= allocation->bytes;
  std::free(allocation);
}

void operator delete(void* address, std::size_t /*bytes*/) noexcept { operator delete(address); }

int main(int argc, char** argv) {
  const auto number = [&](int position) {
    return position < argc ? parse_number(argv[position]).value_or(0) : 0;
  };
  const auto nodes = static_cast<int>(number(1));
  const auto lanes = static_cast<int>(number(2));
  const GeneratedSource::Shape shape{.files = number(3)};
  if (nodes < 1 || nodes > most_nodes || lanes < 1 || shape.files == 0) {
    say("usage: control-bench NODES LANES ENTRIES");
    return 2;
  }
  mallopt(M_MMAP_MAX, 0);  // The stacks of the threads take most of the mappings that a process may have.

  const auto prepare = [&](const Cluster& cluster, Options& options, Platform& platform) {
    options.source = {.operands = {"/data"}, .recursive = true};
    options.destination = fmt::format("/nonexistent/{}/data", cluster.host());
    // A step pulses once, when it is done. Further pulses would count how few cores the ranks share here.
    options.job = {.timeout = Seconds{1e6}, .threads = 1, .quiet = true, .pulse_interval = Seconds{1e6}};
    platform.connect_peers = [](const Peers& /*peers*/, const Grid& /*grid*/) {
      return std::make_unique<HostTransport>();
    };
    platform.open_source = [&](const std::string& /*prefix*/, const std::optional<std::string>& /*ticket*/) {
      return std::make_unique<GeneratedSource>(shape);
    };
  };
  ThreadCluster threads{nodes, lanes};
  const Outcome outcome =
      threads
          .run_engine(prepare,
                      [](Engine& engine) {
                        engine.with_workload(Engine::Access::read_only,
                                             std::bind_front(run_control_plane, std::ref(engine)));
                      })
          .front();
  if (outcome.status != Exit::ok) {
    say(outcome.message);
    return 1;
  }

  std::uint64_t bytes = 0;
  std::uint64_t messages = 0;
  for (WorldRank rank; rank.value() < nodes * lanes; ++rank) {
    bytes = std::max(bytes, threads.fabric.traffic_of(rank).bytes);
    messages = std::max(messages, threads.fabric.traffic_of(rank).messages);
  }
  std::int64_t memory = 0;
  for (int node = 0; node < nodes; ++node) memory = std::max(memory, memory_of_node[node].peak_bytes.load());
  fmt::print("{{\"bytes\": {}, \"messages\": {}, \"memory\": {}}}\n", bytes, messages, memory);
}
