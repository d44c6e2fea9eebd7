#pragma once

#include <string_view>

#include "datastage/job/job.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// Collective over the world. The node that --from names. Fails the job if there is none, or if that node
/// lacks the first SOURCE, and then names the hosts that would work.
[[nodiscard]] NodeId find_origin(Job& job, std::string_view host, const SourceOptions& options);

}  // namespace datastage
