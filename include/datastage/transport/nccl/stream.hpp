#pragma once

#include "datastage/sys/mapping.hpp"
#include "datastage/transport/nccl/api.hpp"

// Owners of what CUDA allocates on the calling thread's device.

namespace datastage {

/// A point in a stream's work.
using GpuEvent = VendorHandle<CUevent_st>;

/// A queue of work that runs later, in order, and beside that of other streams.
class GpuStream {
 public:
  explicit GpuStream(const CudaApi& cuda);

  [[nodiscard]] CUstream_st* get() const { return handle_.get(); }
  /// Happens when all that has been queued so far is done.
  [[nodiscard]] GpuEvent mark();
  /// Holds back whatever is queued from now on until `event` has happened. The host does not wait.
  void wait_for(const GpuEvent& event);

 private:
  const CudaApi& cuda_;
  VendorHandle<CUstream_st> handle_;
};

class DeviceMemory {
 public:
  DeviceMemory(const CudaApi& cuda, std::size_t bytes) : cuda_{cuda} { cuda.allocate(&base_, bytes); }
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory() { cuda_.deallocate.unchecked(base_); }

  [[nodiscard]] DevicePointer base() const { return base_; }

 private:
  const CudaApi& cuda_;
  DevicePointer base_ = 0;
};

/// Host memory that the device reaches by DMA. They are ordinary pages, so direct I/O works on them too.
class PinnedMemory {
 public:
  PinnedMemory(const CudaApi& cuda, std::size_t bytes);

  [[nodiscard]] std::span<std::byte> bytes() const { return pages_.bytes(); }

 private:
  Mapping pages_;
  VendorHandle<void> pin_;
};

}  // namespace datastage
