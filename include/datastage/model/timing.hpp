#pragma once

#include <string>

namespace datastage {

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
