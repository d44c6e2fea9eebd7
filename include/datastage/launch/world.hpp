#pragma once

#include <memory>
#include <optional>

#include "datastage/comm/comm.hpp"
#include "datastage/launch/tuning.hpp"
#include "datastage/launch/watchdog.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// All processes of the job, and the library that joins them.
class World {
 public:
  virtual ~World() = default;

  [[nodiscard]] virtual Comm& comm() = 0;
  /// For any thread, once the watchdog bites: a rank that has gone silent, if this one knows of any.
  [[nodiscard]] virtual std::optional<int> silent_rank() const = 0;
  /// How long finalize() may take before the process had better exit without it.
  [[nodiscard]] virtual Seconds finalize_limit() const { return Seconds::max(); }
  /// Collective over the world. Frees every communicator.
  virtual void finalize() = 0;
  /// For any thread, if finalize() hangs. Tells the launcher that this process will exit in good order.
  virtual void take_leave() {}
  /// For any thread. Asks the launcher to end every rank.
  virtual void abort(Exit status) = 0;
};

/// Initialises MPI. Each collective that completes feeds `watchdog`.
[[nodiscard]] std::unique_ptr<World> mpi_world(Watchdog& watchdog, NicFacts nics);
[[nodiscard]] std::unique_ptr<World> solo_world();

}  // namespace datastage
