#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

/// "1.25 GB/s", in powers of 1000 as networks are rated.
[[nodiscard]] std::string decimal_units(double bytes, std::string_view per = "");

/// "1 node" or "2 nodes"
[[nodiscard]] std::string counted(std::uint64_t count, std::string_view noun);

/// The middle value, or the larger of the two in the middle. 0 if there are none.
[[nodiscard]] double upper_median(std::vector<double> values);

}  // namespace datastage
