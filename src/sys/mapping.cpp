#include "datastage/sys/mapping.hpp"

#include <sys/mman.h>

#include <bit>
#include <new>

namespace datastage {
namespace {

std::span<std::byte> map(std::size_t bytes, int protection, int flags, int descriptor) {
  if (bytes == 0) return {};
  void* address = mmap(nullptr, bytes, protection, flags, descriptor, 0);
  if (address == MAP_FAILED) throw std::bad_alloc{};
  return {static_cast<std::byte*>(address), bytes};
}

}  // namespace

Mapping::Mapping(std::size_t bytes)
    : bytes_{map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)} {
  madvise(bytes_.data(), bytes_.size(), MADV_HUGEPAGE);
}

Mapping::Mapping(int descriptor, std::size_t bytes) : bytes_{map(bytes, PROT_READ, MAP_SHARED, descriptor)} {}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

std::span<std::byte> thread_scratch(std::size_t bytes) {
  thread_local Mapping scratch;
  if (scratch.bytes().size() < bytes) scratch = Mapping{std::bit_ceil(bytes)};
  return scratch.bytes().first(bytes);
}

}  // namespace datastage
