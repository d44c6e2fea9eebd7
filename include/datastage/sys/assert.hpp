#pragma once

#include <stdexcept>
#include <string>

namespace datastage {

/// Throws std::logic_error unless `holds`. It is for invariants, which only a bug in datastage can break, and
/// is on in every build: a run that goes on from a broken invariant could report a wrong copy as good.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error{std::string{"internal error: it does not hold that "} + invariant};
}

}  // namespace datastage
