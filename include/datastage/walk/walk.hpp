#pragma once

#include <deque>
#include <functional>

#include "datastage/sys/thread_pool.hpp"
#include "datastage/walk/inspector.hpp"

namespace datastage {

/// Runs a rank's local work. It is collective, so that a job can supervise the work and fail together.
using RunStep = std::function<void(const std::function<void()>&)>;

struct Walkers {
  std::vector<int> ranks;
  /// A walker on another node than this rank's, which lists again what seems empty here.
  std::optional<int> confirmer;
};

/// Collective over `comm`. Lists and inspects everything below the first `operand_count` operands, once, and
/// returns the entries that this rank found. The tree is walked level by level, and the names of each level
/// are dealt evenly to the ranks in `walkers`, so one huge directory spreads as well as many small ones.
/// If a directory gains or loses names meanwhile, the walk starts again.
/// Unreadable entries do not stop it; they end up in the inspector's `errors`.
[[nodiscard]] std::deque<std::string> walk(Comm& comm, const Walkers& walkers, const RunStep& step,
                                           ThreadPool& threads, Inspector& inspector,
                                           std::size_t operand_count);

/// The error for what a walk could not read.
[[nodiscard]] Error unreadable(const Problems& errors);

}  // namespace datastage
