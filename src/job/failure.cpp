#include "datastage/job/failure.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/host_lines.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_groups_shown = 10;

std::string shape_of(const Failure& failure) {
  std::string shape = failure.phase + failure.text;
  std::erase_if(shape, [](char letter) { return letter >= '0' && letter <= '9'; });
  return shape;
}

}  // namespace

Outcome summarize(std::vector<Failure> failures) {
  std::ranges::stable_sort(failures, {}, &Failure::status);
  HostLines lines{most_groups_shown, "datastage: other errors on "};
  for (const Failure& failure : failures) {
    lines.add(shape_of(failure), failure.host,
              fmt::format("datastage: error on {} (rank {}, phase {}): {}", escaped(failure.host),
                          failure.rank, failure.phase, failure.text));
  }
  return {failures.front().status, std::string{trimmed(lines.text())}};
}

}  // namespace datastage
