#include "datastage/walk/dataset.hpp"

#include <fmt/core.h>

namespace datastage {

Error unreadable(const Problems& errors) {
  if (errors.count() == 1) return {Exit::source, errors.lines("")};
  return {Exit::source, fmt::format("{} entries cannot be read:\n{}", errors.count(), errors.lines("  "))};
}

}  // namespace datastage
