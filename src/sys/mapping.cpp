#include "datastage/sys/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

namespace datastage {

std::uint64_t largest_page_bytes() {
#ifdef __x86_64__
  constexpr long of_architecture = 4096;
#else
  constexpr long of_architecture = 65536;
#endif
  return std::max(sysconf(_SC_PAGESIZE), of_architecture);
}

Mapping::Mapping(std::size_t bytes) {
  if (bytes == 0) return;
  std::size_t room = bytes + page_bytes - getpagesize();  // This kernel's own pages may be smaller.
  void* address = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc{};
  mapped_ = {static_cast<std::byte*>(address), room};
  madvise(address, room, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(std::align(page_bytes, bytes, address, room)), bytes};
}

Mapping::~Mapping() {
  if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
}

std::span<std::byte> thread_scratch(std::size_t bytes) {
  thread_local Mapping scratch;
  if (scratch.bytes().size() < bytes) scratch = Mapping{std::bit_ceil(bytes)};
  return scratch.bytes().first(bytes);
}

}  // namespace datastage
