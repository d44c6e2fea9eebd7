#pragma once

#include "datastage/sum/checksum.hpp"
#include "datastage/sys/clock.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

struct SumOptions {
  SourceOptions source;
  std::unique_ptr<Checksum> (*make_checksum)() = xxh3_checksum;
  std::size_t threads = 16;
  std::uint64_t read_bytes = 256_KiB;
  Seconds timeout{300};
};

/// Prints a line for each GiB of each file, by operand and then by path. What can be read is printed in any
/// case; if anything cannot, Error is thrown at the end.
void print_sums(const SumOptions& options);

}  // namespace datastage
