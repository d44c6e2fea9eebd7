#pragma once

#include <span>

#include "datastage/transport/nccl/api.hpp"

namespace datastage {

/// The bytes that a member has in its part of a Window.
struct WindowPart {
  int member = 0;
  std::size_t bytes = 0;
};

/// Device memory with an equal part for each member.
struct Window {
  DevicePointer base = 0;
  std::size_t stride = 0;

  [[nodiscard]] DevicePointer operator[](int member) const { return base + member * stride; }
};

/// An NCCL communicator that never blocks. Each call continues on a thread of NCCL's: until idle() is true
/// again, the work may not be in its stream yet, and no other call is allowed. Aborts unless destroyed.
class NcclCommunicator {
 public:
  /// Collective over the `size` members that pass this `id`, as are broadcast(), all_gather() and finalize().
  /// `network` is as NcclConfig::net_name.
  NcclCommunicator(const NcclApi& nccl, const NcclId& id, int member, int size, const char* network);

  /// Throws Error if anything has failed, on the host or on the device.
  [[nodiscard]] bool idle() const;

  /// In place.
  void broadcast(DevicePointer data, std::size_t bytes, int root, CUstream_st* stream);
  /// Gives every member the `filled` parts. The rest of the window is left undefined.
  void all_gather(Window window, std::span<const WindowPart> filled, CUstream_st* stream);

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
