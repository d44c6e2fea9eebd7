#pragma once

#include <functional>
#include <memory>

#include "datastage/comm/network.hpp"
#include "datastage/launch/tuning.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// The library that joins the processes of a job, from its start to its end.
class Library {
 public:
  /// What its network tells the process, on the main thread.
  struct Observer {
    std::function<void()> on_message;  ///< A part of a collective has arrived.
    std::function<void()> on_waiting;
  };

  virtual ~Library() = default;

  [[nodiscard]] virtual Network& network() = 0;
  /// How long finalize() may take before the process had better exit without it.
  [[nodiscard]] virtual Seconds finalize_limit() const { return Seconds::max(); }
  /// Collective over the world. Frees every communicator.
  virtual void finalize() {}
  /// For any thread, if finalize() hangs. Tells the launcher that this process will exit in good order.
  virtual void take_leave() {}
  /// For any thread. Asks the launcher to end every rank.
  virtual void abort(Exit /*status*/) {}
};

/// Initialises MPI.
[[nodiscard]] std::unique_ptr<Library> mpi_library(Library::Observer observer, NicFacts nics);

/// For a process that is the whole job.
class NoLibrary final : public Library {
 public:
  Network& network() override { return solo_network(); }
};

}  // namespace datastage
