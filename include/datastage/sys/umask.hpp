#pragma once

#include <sys/stat.h>

namespace datastage {

/// Read before main(), because umask(2) must change the mask to tell it, and other threads would feel that.
inline const mode_t starting_umask = []() noexcept {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}();

}  // namespace datastage
