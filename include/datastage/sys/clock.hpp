#pragma once

#include <chrono>

namespace datastage {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

[[nodiscard]] inline Seconds since(Clock::time_point start) { return Clock::now() - start; }

}  // namespace datastage
