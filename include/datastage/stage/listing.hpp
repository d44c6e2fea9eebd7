#pragma once

#include <functional>

#include "datastage/job/job.hpp"
#include "datastage/model/manifest.hpp"

namespace datastage {

/// Collective over the world. Prints the line that `line_for` gives each entry of the first node's lanes.
void print_entries(Job& job, const Manifest& entries,
                   const std::function<std::string(std::uint32_t)>& line_for);

}  // namespace datastage
