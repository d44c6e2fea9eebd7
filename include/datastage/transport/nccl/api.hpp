#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "datastage/sys/shared_library.hpp"

// All that datastage knows of CUDA and NCCL, so that it builds without their headers. It calls the driver,
// whose name and interface are the same in every CUDA release, and not the runtime.
// tests/e2e/test_nccl_abi.py checks each Call and constant against the real headers.

struct CUctx_st;
struct CUevent_st;
struct CUstream_st;
struct ncclComm;

namespace datastage {

using DevicePointer = unsigned long long;

namespace vendor {

constexpr int cuda_error_not_ready = 600;
constexpr int cu_device_attribute_compute_capability_major = 75;
constexpr int cu_device_attribute_compute_capability_minor = 76;
constexpr unsigned cu_stream_non_blocking = 1;
constexpr unsigned cu_event_disable_timing = 2;
constexpr int nccl_in_progress = 7;
constexpr int nccl_uint8 = 1;

}  // namespace vendor

struct NcclId {
  std::array<char, 128> bytes{};
};

/// ncclConfig_t as NCCL 2.17 has it. Later releases read `size` bytes and default the rest.
struct NcclConfig {
  std::size_t size = sizeof(NcclConfig);
  unsigned magic = 0xcafebeef;
  unsigned version = 21700;
  int blocking = 0;                ///< Only a communicator that never blocks can be aborted safely.
  int cga_cluster_size = INT_MIN;  ///< NCCL takes INT_MIN to mean its default.
  int min_ctas = INT_MIN;
  int max_ctas = INT_MIN;
  const char* net_name = nullptr;  ///< The only network that it may use, or null for any.
};

/// A library whose functions return a status, of which one value means "not finished yet".
class VendorLibrary {
 public:
  template <typename... Parameters>
  class Call {
   public:
    Call(const VendorLibrary* owner, const char* name)
        : unchecked{owner->library_.symbol<int(Parameters...)>(name)}, owner_{owner}, name_{name} {}

    /// As VendorLibrary::finished().
    bool operator()(Parameters... arguments) const {
      return owner_->finished(name_, unchecked(arguments...));
    }

    int (*const unchecked)(Parameters...);

   private:
    const VendorLibrary* owner_;
    const char* name_;
  };

  VendorLibrary(const VendorLibrary&) = delete;
  virtual ~VendorLibrary() = default;

  /// True for success and false for "not finished yet". Any other status throws Error with Exit::transport.
  bool finished(const char* what, int status) const;

 protected:
  VendorLibrary(std::string soname, int pending) : library_{std::move(soname)}, pending_{pending} {}
  [[nodiscard]] virtual std::string explain(int status) const = 0;

  SharedLibrary library_;

 private:
  int pending_;
};

/// The one owner of a handle, which a Call's `unchecked` function releases.
template <typename T>
using VendorHandle = std::unique_ptr<T, int (*)(T*)>;

class CudaApi final : public VendorLibrary {
 public:
  CudaApi() : VendorLibrary{"libcuda.so.1", vendor::cuda_error_not_ready} {}

  Call<unsigned> init{this, "cuInit"};
  Call<int*> driver_version{this, "cuDriverGetVersion"};
  Call<int, const char**> error_text{this, "cuGetErrorString"};

  Call<int*> device_count{this, "cuDeviceGetCount"};
  Call<int*, int> device_at{this, "cuDeviceGet"};
  Call<char*, int, int> device_name{this, "cuDeviceGetName"};
  Call<char*, int, int> device_bus_id{this, "cuDeviceGetPCIBusId"};
  Call<int*, int, int> device_attribute{this, "cuDeviceGetAttribute"};
  Call<std::size_t*, int> device_memory{this, "cuDeviceTotalMem_v2"};

  Call<CUctx_st**, int> retain_context{this, "cuDevicePrimaryCtxRetain"};
  Call<int> release_context{this, "cuDevicePrimaryCtxRelease_v2"};
  Call<CUctx_st*> set_context{this, "cuCtxSetCurrent"};

  Call<std::size_t*, std::size_t*> memory_info{this, "cuMemGetInfo_v2"};
  Call<DevicePointer*, std::size_t> allocate{this, "cuMemAlloc_v2"};
  Call<DevicePointer> deallocate{this, "cuMemFree_v2"};
  Call<void*, std::size_t, unsigned> pin{this, "cuMemHostRegister_v2"};
  Call<void*> unpin{this, "cuMemHostUnregister"};
  Call<DevicePointer, const void*, std::size_t, CUstream_st*> upload{this, "cuMemcpyHtoDAsync_v2"};
  Call<void*, DevicePointer, std::size_t, CUstream_st*> download{this, "cuMemcpyDtoHAsync_v2"};

  Call<CUstream_st**, unsigned> create_stream{this, "cuStreamCreate"};
  Call<CUstream_st*> destroy_stream{this, "cuStreamDestroy_v2"};
  Call<CUstream_st*, CUevent_st*, unsigned> wait_for_event{this, "cuStreamWaitEvent"};
  Call<CUevent_st**, unsigned> create_event{this, "cuEventCreate"};
  Call<CUevent_st*> destroy_event{this, "cuEventDestroy_v2"};
  Call<CUevent_st*, CUstream_st*> record_event{this, "cuEventRecord"};
  Call<CUevent_st*> event_happened{this, "cuEventQuery"};

 private:
  [[nodiscard]] std::string explain(int status) const override;
};

class NcclApi final : public VendorLibrary {
 public:
  NcclApi() : VendorLibrary{"libnccl.so.2", vendor::nccl_in_progress} {}

  Call<int*> version{this, "ncclGetVersion"};
  Call<NcclId*> new_id{this, "ncclGetUniqueId"};
  Call<ncclComm**, int, NcclId, int, NcclConfig*> connect{this, "ncclCommInitRankConfig"};
  Call<ncclComm*, int*> state{this, "ncclCommGetAsyncError"};
  Call<ncclComm*> finalize{this, "ncclCommFinalize"};
  Call<ncclComm*> destroy{this, "ncclCommDestroy"};
  Call<ncclComm*> abort{this, "ncclCommAbort"};

  Call<> start_group{this, "ncclGroupStart"};
  Call<> end_group{this, "ncclGroupEnd"};
  Call<const void*, void*, std::size_t, int, ncclComm*, CUstream_st*> all_gather{this, "ncclAllGather"};
  Call<const void*, void*, std::size_t, int, int, ncclComm*, CUstream_st*> broadcast{this, "ncclBroadcast"};

 private:
  [[nodiscard]] std::string explain(int status) const override;
};

}  // namespace datastage
