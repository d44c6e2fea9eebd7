#pragma once

#include <exception>
#include <string>
#include <vector>

#include "datastage/sys/error.hpp"

namespace datastage {

struct Failure {
  Exit status = Exit::transport;
  std::string host;
  int rank = 0;
  std::string phase;
  std::string text;
};

/// How a job ended.
struct Outcome {
  Exit status = Exit::ok;
  std::string message;  ///< Empty unless it failed.
};

/// One message for the failures of many ranks. Those that differ only in numbers are grouped by host.
/// The status is the lowest, because a stall is more often the effect of another failure than its cause.
[[nodiscard]] Outcome summarize(std::vector<Failure> failures);

}  // namespace datastage
