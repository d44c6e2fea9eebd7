#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace datastage {

enum class PhaseId : std::uint8_t { start, lock, walk, survey, move, publish, verify, check, close };

/// As messages and reports give it.
[[nodiscard]] inline std::string_view name_of(PhaseId phase) {
  constexpr std::array names{"start",   "lock",   "walk",  "survey", "move",
                             "publish", "verify", "check", "close"};
  return names.at(static_cast<std::size_t>(phase));
}

struct Phase {
  std::string name;
  double seconds = 0;
};

/// For how many seconds a lane's next round was held up, and by what.
struct Waits {
  double read = 0;      ///< This rank's own chunk was not read yet.
  double transfer = 0;  ///< Rounds were under way: for the network, or for other nodes to join them.
  double write = 0;     ///< No slots were free.
};

}  // namespace datastage
