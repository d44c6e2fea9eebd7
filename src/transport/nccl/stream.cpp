#include "datastage/transport/nccl/stream.hpp"

namespace datastage {

GpuStream::GpuStream(const CudaApi& cuda) : cuda_{cuda}, handle_{nullptr, cuda.destroy_stream.unchecked} {
  CUstream_st* stream = nullptr;
  cuda.create_stream(&stream, vendor::cu_stream_non_blocking);
  handle_.reset(stream);
}

GpuEvent GpuStream::mark() {
  CUevent_st* created = nullptr;
  cuda_.create_event(&created, vendor::cu_event_disable_timing);
  GpuEvent event{created, cuda_.destroy_event.unchecked};
  cuda_.record_event(created, get());
  return event;
}

void GpuStream::wait_for(const GpuEvent& event) { cuda_.wait_for_event(get(), event.get(), 0); }

PinnedMemory::PinnedMemory(const CudaApi& cuda, std::size_t bytes)
    : pages_{bytes}, pin_{nullptr, cuda.unpin.unchecked} {
  cuda.pin(pages_.bytes().data(), bytes, 0);
  pin_.reset(pages_.bytes().data());
}

}  // namespace datastage
