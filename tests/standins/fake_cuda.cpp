// Stands in for libcuda.so.1. Each stream is a thread, copies land late, the current device belongs to a
// thread, and the host cannot touch device memory.
//
// GPU_STANDIN_COUNT, _MEMORY_MB   the node's GPUs, of which CUDA_VISIBLE_DEVICES picks some
// GPU_STANDIN_SLOW                upload or download
// GPU_STANDIN_FAIL                pin: host memory cannot be registered

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <sstream>
#include <vector>

#include "gpu.hpp"

using datastage::DevicePointer;
using standin::require;
using standin::setting;

struct CUctx_st {};

struct CUevent_st {
  std::shared_ptr<std::atomic<bool>> happened = std::make_shared<std::atomic<bool>>(true);
};

struct CUstream_st {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> queue;  ///< An empty function ends the thread.
  std::thread thread{[this] {
    for (std::unique_lock lock{mutex};; queue.pop_front()) {
      changed.wait(lock, [this] { return !queue.empty(); });
      const auto work = queue.front();
      if (!work) return;
      lock.unlock();
      work();
      lock.lock();
    }
  }};
};

namespace {

constexpr int cuda_out_of_memory = 2;
constexpr int cuda_no_device = 100;
constexpr int cuda_invalid_context = 201;
constexpr DevicePointer device_address_bit = 1ULL << 62U;

std::array<CUctx_st, 16> gpu_contexts;
thread_local CUctx_st* current_gpu_context = nullptr;

/// Ranges of addresses that are valid for now.
class AddressRanges {
 public:
  void add(DevicePointer start, std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    sizes_[start] = bytes;
  }
  void remove(DevicePointer start) {
    const std::lock_guard lock{mutex_};
    require(sizes_.erase(start) == 1, "released memory that was not held");
  }
  bool hold(DevicePointer start, std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    const auto range = sizes_.lower_bound(start);
    return range != sizes_.end() && start + bytes <= range->first + range->second;
  }

 private:
  std::mutex mutex_;
  std::map<DevicePointer, std::size_t, std::greater<>> sizes_;
} device_ranges, pinned_ranges;

std::vector<int> visible_gpus() {
  const int count = std::stoi(setting("COUNT", "4"));
  const char* listed = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream list{listed != nullptr ? listed : "0,1,2,3,4,5,6,7"};
  std::vector<int> gpus;
  for (std::string item; std::getline(list, item, ',') && std::stoi(item) < count;) {
    gpus.push_back(std::stoi(item));
  }
  return gpus;
}

std::size_t gpu_memory_bytes() { return std::stoull(setting("MEMORY_MB", "81559")) << 20U; }

template <typename T>
int answer_with(T* result, T value) {
  *result = value;
  return 0;
}

/// Runs `action` if this thread has set its device.
int with_context(const std::function<void()>& action) {
  if (current_gpu_context == nullptr) return cuda_invalid_context;
  action();
  return 0;
}

void require_pinned(const void* host, std::size_t bytes) {
  require(pinned_ranges.hold(reinterpret_cast<DevicePointer>(host), bytes),
          "copied memory that is not pinned");
}

}  // namespace

extern "C" {

int standin_current_device() {
  return current_gpu_context == nullptr ? -1 : static_cast<int>(current_gpu_context - gpu_contexts.data());
}

void standin_enqueue(CUstream_st* stream, std::function<void()> work) {
  const std::lock_guard lock{stream->mutex};
  stream->queue.push_back(std::move(work));
  stream->changed.notify_all();
}

char* standin_device_bytes(DevicePointer address, std::size_t bytes) {
  require(device_ranges.hold(address, bytes), "used device memory that is not allocated");
  return reinterpret_cast<char*>(address ^ device_address_bit);
}

int cuInit(unsigned /*flags*/) {
  standin::log("cuInit");
  return visible_gpus().empty() ? cuda_no_device : 0;
}
int cuDriverGetVersion(int* version) { return answer_with(version, 12040); }
int cudaRuntimeGetVersion(int* version) { return answer_with(version, 12020); }
int cuGetErrorString(int status, const char** text) {
  return answer_with(text, status == cuda_no_device       ? "no CUDA-capable device is detected"
                           : status == cuda_out_of_memory ? "out of memory"
                                                          : "invalid device context");
}

int cuDeviceGetCount(int* count) { return answer_with(count, static_cast<int>(visible_gpus().size())); }
int cuDeviceGet(int* device, int index) { return answer_with(device, visible_gpus().at(index)); }
int cuDeviceGetName(char* name, int size, int /*device*/) {
  return std::snprintf(name, size, "NVIDIA H100 80GB HBM3") < 0;
}
int cuDeviceGetPCIBusId(char* id, int size, int device) {
  return std::snprintf(id, size, "0000:%XA:00.0", device + 1) < 0;
}
int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  return answer_with(value, which == datastage::vendor::cu_device_attribute_compute_capability_major ? 9 : 0);
}
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) { return answer_with(bytes, gpu_memory_bytes()); }

int cuDevicePrimaryCtxRetain(CUctx_st** context, int device) {
  standin::log("device " + std::to_string(device));
  return answer_with(context, &gpu_contexts.at(device));
}
int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return 0; }
int cuCtxSetCurrent(CUctx_st* context) { return answer_with(&current_gpu_context, context); }

int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return with_context([&] { *free = *total = gpu_memory_bytes(); });
}
int cuMemAlloc_v2(DevicePointer* address, std::size_t bytes) {
  if (bytes > gpu_memory_bytes()) return cuda_out_of_memory;
  return with_context([&] {
    standin::log("allocate " + std::to_string(bytes));
    *address = reinterpret_cast<DevicePointer>(std::calloc(bytes, 1)) ^ device_address_bit;
    device_ranges.add(*address, bytes);
  });
}
int cuMemFree_v2(DevicePointer address) {
  device_ranges.remove(address);
  std::free(reinterpret_cast<void*>(address ^ device_address_bit));
  return 0;
}
int cuMemHostRegister_v2(void* host, std::size_t bytes, unsigned /*flags*/) {
  if (setting("FAIL") == "pin") return cuda_out_of_memory;
  return with_context([&] { pinned_ranges.add(reinterpret_cast<DevicePointer>(host), bytes); });
}
int cuMemHostUnregister(void* host) {
  pinned_ranges.remove(reinterpret_cast<DevicePointer>(host));
  return 0;
}

int cuMemcpyHtoDAsync_v2(DevicePointer device, const void* host, std::size_t bytes, CUstream_st* stream) {
  return with_context([&] {
    standin_enqueue(stream, [=] {
      standin::dawdle("upload");
      require_pinned(host, bytes);
      std::memcpy(standin_device_bytes(device, bytes), host, bytes);
    });
  });
}
int cuMemcpyDtoHAsync_v2(void* host, DevicePointer device, std::size_t bytes, CUstream_st* stream) {
  return with_context([&] {
    standin_enqueue(stream, [=] {
      standin::dawdle("download");
      require_pinned(host, bytes);
      std::memcpy(host, standin_device_bytes(device, bytes), bytes);
    });
  });
}

int cuStreamCreate(CUstream_st** stream, unsigned /*flags*/) {
  return with_context([&] { *stream = new CUstream_st; });
}
int cuStreamDestroy_v2(CUstream_st* stream) {
  standin_enqueue(stream, {});
  stream->thread.join();
  delete stream;
  return 0;
}
int cuStreamWaitEvent(CUstream_st* stream, CUevent_st* event, unsigned /*flags*/) {
  standin_enqueue(stream, [happened = event->happened] { happened->wait(false); });
  return 0;
}

int cuEventCreate(CUevent_st** event, unsigned /*flags*/) {
  return with_context([&] { *event = new CUevent_st; });
}
int cuEventDestroy_v2(CUevent_st* event) {
  delete event;
  return 0;
}
int cuEventRecord(CUevent_st* event, CUstream_st* stream) {
  event->happened = std::make_shared<std::atomic<bool>>(false);
  standin_enqueue(stream, [happened = event->happened] {
    *happened = true;
    happened->notify_all();
  });
  return 0;
}
int cuEventQuery(CUevent_st* event) { return *event->happened ? 0 : datastage::vendor::cuda_error_not_ready; }

}  // extern "C"
