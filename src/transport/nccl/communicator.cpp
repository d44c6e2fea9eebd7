#include "datastage/transport/nccl/communicator.hpp"

namespace datastage {
namespace {

void* as_pointer(DevicePointer address) { return reinterpret_cast<void*>(address); }

}  // namespace

NcclCommunicator::NcclCommunicator(const NcclApi& nccl, const NcclId& id, int member, int size,
                                   const char* network)
    : nccl_{nccl}, member_{member}, size_{size}, handle_{nullptr, nccl.abort.unchecked} {
  NcclConfig config{.net_name = network};
  ncclComm* handle = nullptr;
  const int status = nccl_.connect.unchecked(&handle, size, id, member, &config);
  handle_.reset(handle);  // One that has failed must be aborted too.
  nccl_.finished("ncclCommInitRankConfig", status);
}

bool NcclCommunicator::idle() const {
  int state = 0;
  nccl_.state(handle_.get(), &state);
  return nccl_.finished("NCCL", state);
}

void NcclCommunicator::broadcast(DevicePointer data, std::size_t bytes, int root, CUstream_st* stream) {
  nccl_.broadcast(as_pointer(data), as_pointer(data), bytes, vendor::nccl_uint8, root, handle_.get(), stream);
}

void NcclCommunicator::all_gather(Window window, std::span<const WindowPart> filled, CUstream_st* stream) {
  // NCCL has no Allgatherv. Its all-gather keeps every link busy, but sends the padding too; broadcasts send
  // none, but each leaves a link idle. So they serve only rounds that are a fifth padding or more.
  std::size_t payload = 0;
  for (const WindowPart& part : filled) payload += part.bytes;
  if ((size_ - 1) * window.stride <= payload + payload / 4) {
    nccl_.all_gather(as_pointer(window[member_]), as_pointer(window.base), window.stride, vendor::nccl_uint8,
                     handle_.get(), stream);
    return;
  }
  nccl_.start_group();
  try {
    for (const WindowPart& part : filled) broadcast(window[part.member], part.bytes, part.member, stream);
  } catch (...) {
    nccl_.end_group.unchecked();
    throw;
  }
  nccl_.end_group();
}

void NcclCommunicator::finalize() { nccl_.finalize(handle_.get()); }

void NcclCommunicator::destroy() { nccl_.destroy(handle_.release()); }

}  // namespace datastage
