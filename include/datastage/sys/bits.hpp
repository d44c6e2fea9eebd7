#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace datastage {

/// A row of flags, packed so that ranks can merge theirs with Reduce::bit_or.
class Bits {
 public:
  void push_back(bool flag) {
    if (size_ % 64 == 0) words_.push_back(0);
    words_.back() |= std::uint64_t{flag} << size_++ % 64;
  }
  [[nodiscard]] bool operator[](std::size_t index) const {
    return (words_[index / 64] >> index % 64 & 1U) != 0;
  }
  [[nodiscard]] std::span<std::uint64_t> words() { return words_; }

 private:
  std::vector<std::uint64_t> words_;
  std::size_t size_ = 0;
};

}  // namespace datastage
