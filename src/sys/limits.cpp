#include "datastage/sys/limits.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <new>

#include "datastage/sys/error.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// For MPI, the standard streams and the state directory.
constexpr rlim_t reserved_descriptors = 48;
/// A reader and a writer together hold at most this many.
constexpr rlim_t descriptors_per_thread = 12;
constexpr rlim_t least_descriptors = 64;

constexpr std::size_t lean_stack_bytes = 512_KiB;
/// A thread's stack and its buffer for hashing, with as much again left for everything else.
constexpr std::uint64_t address_space_per_thread = 32_MiB;

/// Slurm passes on the soft limits of the login node, which are often far below a compute node's hard ones.
rlim_t raised_limit(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

/// A process with CAP_IPC_LOCK may pass the limit. No page is touched, so the trial takes no memory.
bool can_lock(std::size_t bytes) try {
  const Mapping trial{bytes};
  return mlock2(trial.bytes().data(), bytes, MLOCK_ONFAULT) == 0;
} catch (const std::bad_alloc&) {
  return false;
}

std::size_t threads_within_open_files() {
  const rlim_t files = raised_limit(RLIMIT_NOFILE);
  if (files < least_descriptors) {
    throw Error{Exit::usage, fmt::format("the limit on open files (ulimit -n) is {}; raise it to {} or more",
                                         files, least_descriptors)};
  }
  return (files - reserved_descriptors) / descriptors_per_thread;
}

/// By default a thread reserves 8 MiB for its stack and 64 MiB for malloc, and hardly touches either.
void make_threads_lean() {
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, lean_stack_bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

Allowance adapt_to_limits() {
  Allowance allowance{.threads = threads_within_open_files()};
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  // Sites set limits of many gigabytes, which default threads fit into.
  if (address_space.rlim_cur < 16_GiB) {
    make_threads_lean();
    allowance.threads =
        std::clamp<std::size_t>(address_space.rlim_cur / address_space_per_thread, 1, allowance.threads);
    allowance.buffer_bytes = address_space.rlim_cur / 4;
  }
  return allowance;
}

void adapt_to_lock_limit(Allowance& allowance, std::uint64_t least_buffer_bytes) {
  constexpr std::uint64_t ample_bytes = 16_GiB;
  const std::uint64_t limit = raised_limit(RLIMIT_MEMLOCK);
  if (limit >= ample_bytes || can_lock(limit + 1_MiB)) return;
  allowance.lock_limit_bytes = limit;
  // MPI locks queues and buffers of its own. UCX takes them 20 MiB at a time.
  const std::uint64_t for_mpi = std::min(limit, std::max(limit / 2, 128_MiB));
  allowance.buffer_bytes = std::min(allowance.buffer_bytes, std::max(limit - for_mpi, least_buffer_bytes));
}

}  // namespace datastage
