#pragma once

#include <span>

#include "datastage/transport/nccl/api.hpp"

namespace datastage {

/// A member's bytes within a window of device memory, in which each member has a slot.
struct Slot {
  int member = 0;
  std::size_t bytes = 0;
};

/// Equal slots of device memory, one after another.
struct Slots {
  DevicePointer base = 0;
  std::size_t stride = 0;

  [[nodiscard]] DevicePointer operator[](int slot) const { return base + slot * stride; }
};

/// An NCCL communicator that never blocks. Each call continues on a thread of NCCL's: until idle() is true
/// again, the work may not be in its stream yet, and no other call is allowed. Aborts unless destroyed.
class NcclCommunicator {
 public:
  /// Collective over the `size` members that pass this `id`, as are broadcast(), all_gather() and finalize().
  NcclCommunicator(const NcclApi& nccl, const NcclId& id, int member, int size);

  /// Throws Error if anything has failed, on the host or on the device.
  [[nodiscard]] bool idle() const;

  /// In place.
  void broadcast(DevicePointer data, std::size_t bytes, int root, CUstream_st* stream);
  /// Gives every member the `filled` slots. The rest of the window is left undefined.
  void all_gather(Slots window, std::span<const Slot> filled, CUstream_st* stream);

  void finalize();
  /// Once it is finalized and idle.
  void destroy();

 private:
  const NcclApi& nccl_;
  int member_;
  int size_;
  VendorHandle<ncclComm> handle_;
};

}  // namespace datastage
