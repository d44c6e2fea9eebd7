#include "datastage/sys/mapping.hpp"

#include <sys/mman.h>

#include <bit>
#include <new>

namespace datastage {

Mapping::Mapping(std::size_t bytes) {
  if (bytes == 0) return;
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc{};
  bytes_ = {static_cast<std::byte*>(address), bytes};
  madvise(address, bytes, MADV_HUGEPAGE);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

std::span<std::byte> thread_scratch(std::size_t bytes) {
  thread_local Mapping scratch;
  if (scratch.bytes().size() < bytes) scratch = Mapping{std::bit_ceil(bytes)};
  return scratch.bytes().first(bytes);
}

}  // namespace datastage
