// Stands in for libnccl.so.2, with communicators that do not block: a call returns ncclInProgress, and its
// work reaches the stream later, from another thread. Bytes travel as files in GPU_STANDIN_DIR.
//
// GPU_STANDIN_SLOW           launch (the work reaches its stream late) or exchange (it runs late)
// GPU_STANDIN_FAIL           id; driver, connect or silence (while connecting); network (at the first
//                            operation); or from the third operation on: error, hang or corrupt
// GPU_STANDIN_NETWORK        the network that there is beside Socket, if any
// GPU_STANDIN_NCCL_VERSION   as ncclGetVersion() gives it

#include <atomic>
#include <filesystem>
#include <fstream>
#include <vector>

#include "gpu.hpp"

using datastage::vendor::nccl_in_progress;
using standin::require;
using standin::setting;

namespace {

constexpr int nccl_cuda_error = 1;
constexpr int nccl_system_error = 2;
constexpr int nccl_invalid_usage = 5;
constexpr int nccl_remote_error = 6;

template <typename Function>
Function* from_cuda_standin(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define FROM_CUDA(name) from_cuda_standin<decltype(name)>(#name)

/// Adds a line in NCCL's own words to NCCL_DEBUG_FILE, whose name ends in "%p".
void debug_line(const char* line) {
  const char* pattern = std::getenv("NCCL_DEBUG_FILE");
  if (pattern == nullptr) return;
  const std::string path = pattern;
  std::ofstream{path.substr(0, path.size() - 2) + std::to_string(getpid()), std::ios::app} << line << '\n';
}

/// One member's bytes, which all the others receive.
struct FakeTransfer {
  int root;
  datastage::DevicePointer address;
  std::size_t bytes;
};

/// What a communicator shares with its work in streams, which may outlive it.
struct FakeMember {
  std::string id;
  int rank = 0;
  int size = 0;
  std::atomic<int> error = 0;
  std::atomic<bool> aborted = false;

  [[nodiscard]] std::string mailbox(const std::string& subject, int from, int to) const {
    return setting("DIR") + "/" + id + "-" + subject + "-" + std::to_string(from) + "-" + std::to_string(to);
  }

  void send(const std::string& subject, const char* data, std::size_t bytes) const {
    const std::string draft = mailbox(subject, rank, rank);
    std::ofstream{draft}.write(data, static_cast<std::streamsize>(bytes));
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) std::filesystem::create_hard_link(draft, mailbox(subject, rank, peer));
    }
    std::filesystem::remove(draft);
  }

  void receive(const std::string& subject, int from, char* data, std::size_t bytes) const {
    const std::string path = mailbox(subject, from, rank);
    while (!aborted && !std::filesystem::exists(path)) standin::dawdle("mail");
    if (aborted) return;
    require(std::filesystem::file_size(path) == bytes, "the members disagree on a size");
    std::ifstream{path}.read(data, static_cast<std::streamsize>(bytes));
    std::filesystem::remove(path);
  }

  void meet(const std::string& subject) const {
    send(subject, "", 0);
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) receive(subject, peer, nullptr, 0);
    }
  }

  void exchange(int operation, const std::vector<FakeTransfer>& transfers) {
    std::string fault = operation >= 3 ? setting("FAIL") : "";
    if (setting("FAIL") == "network") fault = "error";
    if (fault == "error") error = nccl_remote_error;
    while ((fault == "error" || fault == "hang") && !aborted) standin::dawdle("hang");
    standin::dawdle("exchange");
    for (const bool sending : {true, false}) {
      for (const FakeTransfer& one : transfers) {
        if (aborted || sending != (one.root == rank)) continue;
        char* data = FROM_CUDA(standin_device_bytes)(one.address, one.bytes);
        if (sending) {
          send(std::to_string(operation), data, one.bytes);
        } else {
          receive(std::to_string(operation), one.root, data, one.bytes);
          if (fault == "corrupt") data[100 % one.bytes] ^= 1;
        }
      }
    }
  }
};

}  // namespace

struct ncclComm {
  std::shared_ptr<FakeMember> member = std::make_shared<FakeMember>();
  int operations = 0;
  bool finalized = false;
  std::atomic<bool> busy = false;
  std::jthread background;

  int in_background(std::function<void()> job) {
    require(!busy.exchange(true), "used a communicator whose last call is still in progress");
    background = std::jthread{[this, job = std::move(job)] {
      standin::dawdle("launch");
      job();
      busy = false;
    }};
    return nccl_in_progress;
  }
};

namespace {

thread_local struct {
  bool open = false;
  ncclComm* comm = nullptr;
  CUstream_st* stream = nullptr;
  std::vector<FakeTransfer> transfers;
} fake_group;

int launch_fake_group() {
  const auto group = std::exchange(fake_group, {});
  if (group.comm == nullptr) return 0;
  return group.comm->in_background(
      [group, member = group.comm->member, operation = ++group.comm->operations] {
        FROM_CUDA(standin_enqueue)(group.stream, [=] { member->exchange(operation, group.transfers); });
      });
}

int add_to_fake_group(ncclComm* comm, CUstream_st* stream, const std::vector<FakeTransfer>& transfers) {
  fake_group.comm = comm;
  fake_group.stream = stream;
  fake_group.transfers.insert(fake_group.transfers.end(), transfers.begin(), transfers.end());
  return fake_group.open ? 0 : launch_fake_group();
}

}  // namespace

extern "C" {

int ncclGetVersion(int* version) {
  *version = std::stoi(setting("NCCL_VERSION", "22809"));
  return 0;
}
const char* ncclGetErrorString(int status) {
  if (status == nccl_cuda_error) return "unhandled cuda error";
  if (status == nccl_invalid_usage) return "invalid usage";
  return status == nccl_remote_error ? "remote process exited or there was a network error"
                                     : "unhandled system error";
}
const char* ncclGetLastError(ncclComm* /*comm*/) { return ""; }

int ncclGetUniqueId(datastage::NcclId* id) {
  static int count = 0;
  require(std::getenv("NCCL_COMM_ID") == nullptr, "NCCL_COMM_ID gives all communicators one id");
  std::snprintf(id->bytes.data(), id->bytes.size(), "%d.%d", getpid(), ++count);
  return setting("FAIL") == "id" ? nccl_system_error : 0;
}

int ncclCommInitRankConfig(ncclComm** comm, int size, datastage::NcclId id, int rank,
                           datastage::NcclConfig* config) {
  require(config->blocking == 0 && std::getenv("NCCL_COMM_BLOCKING") == nullptr,
          "a blocking communicator cannot be aborted");
  require(FROM_CUDA(standin_current_device)() >= 0, "connected before setting the device");
  if (setting("FAIL") == "driver") return nccl_cuda_error;
  const bool lacks_network = config->net_name != nullptr && setting("NETWORK") != config->net_name;
  standin::log("connect " + std::to_string(size));
  *comm = new ncclComm;
  FakeMember& member = *(*comm)->member;
  member.id = id.bytes.data();
  member.rank = rank;
  member.size = size;
  return (*comm)->in_background([&member, lacks_network] {
    if (lacks_network) {
      member.error = nccl_invalid_usage;
    } else if (setting("FAIL") == "connect") {
      member.error = nccl_system_error;
    } else if (setting("FAIL") == "silence") {
      while (!member.aborted) standin::dawdle("hang");
    } else {
      member.meet("hello");
      debug_line("Init COMPLETE");
    }
  });
}

int ncclCommGetAsyncError(ncclComm* comm, int* state) {
  *state = comm->busy ? nccl_in_progress : comm->member->error.load();
  return 0;
}

int ncclCommFinalize(ncclComm* comm) {
  comm->finalized = true;
  return comm->in_background([comm] { comm->member->meet("goodbye"); });
}

int ncclCommDestroy(ncclComm* comm) {
  require(comm->finalized && !comm->busy, "destroyed a communicator before it was finalized");
  standin::log("destroy");
  debug_line("Destroy COMPLETE");
  delete comm;
  return 0;
}

int ncclCommAbort(ncclComm* comm) {
  require(fake_group.open, "an abort outside a group waits for the kernels of other communicators");
  standin::log("abort");
  debug_line("Abort COMPLETE");
  comm->member->aborted = true;
  delete comm;
  return 0;
}

int ncclGroupStart() {
  fake_group.open = true;
  return 0;
}
int ncclGroupEnd() { return launch_fake_group(); }

int ncclAllGather(const void* from, void* to, std::size_t bytes, int /*type*/, ncclComm* comm,
                  CUstream_st* stream) {
  const auto base = reinterpret_cast<datastage::DevicePointer>(to);
  require(reinterpret_cast<datastage::DevicePointer>(from) == base + comm->member->rank * bytes,
          "not in place");
  standin::log("all_gather");
  std::vector<FakeTransfer> transfers(comm->member->size);
  for (int root = 0; root < comm->member->size; ++root) transfers[root] = {root, base + root * bytes, bytes};
  return add_to_fake_group(comm, stream, transfers);
}

int ncclBroadcast(const void* from, void* to, std::size_t bytes, int /*type*/, int root, ncclComm* comm,
                  CUstream_st* stream) {
  require(from == to && root < comm->member->size, "not in place, or no such root");
  standin::log("broadcast");
  debug_line("Broadcast: opCount");
  return add_to_fake_group(comm, stream, {{root, reinterpret_cast<datastage::DevicePointer>(to), bytes}});
}

}  // extern "C"
