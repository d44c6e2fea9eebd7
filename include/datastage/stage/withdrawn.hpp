#pragma once

#include "datastage/sink/record.hpp"
#include "datastage/stage/catalog.hpp"

namespace datastage {

/// Collective over the world. Each node's leader gets the entries that the same command staged last time, and
/// that the source has dropped since. They must go, or nodes that kept a copy would differ from the others.
[[nodiscard]] std::vector<Listed> find_withdrawn(Job& job, const Catalog& catalog, const Record& record);

/// Collective over the world. Says that the run has `done` this to `paths`. The first node that has any
/// speaks for all.
void report_withdrawn(Job& job, const Target& target, std::string_view done,
                      const std::vector<std::string_view>& paths);

}  // namespace datastage
