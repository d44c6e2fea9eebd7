#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

enum class Reduce : std::uint8_t { sum, min, max, bit_or };

/// A collective that is under way.
class Request {
 public:
  virtual ~Request() = default;
  /// Makes progress; true once it is complete.
  [[nodiscard]] virtual bool test() = 0;
};

/// A group of ranks, for control traffic. All but rank() and size() are collective over the group, and for
/// the main thread only. Waits yield the CPU. Only all_to_all() can connect a rank to more than 64 others.
class Comm {
 public:
  virtual ~Comm() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// The group of these ranks, in this order. Collective over them alone.
  [[nodiscard]] virtual std::unique_ptr<Comm> subgroup(const std::vector<int>& ranks) = 0;
  /// Element by element, in place. Values for min and max must be below 2^63.
  virtual void reduce(std::span<std::uint64_t> values, Reduce how) = 0;
  /// As reduce(); `values` must outlive the request.
  [[nodiscard]] virtual std::unique_ptr<Request> start_reduce(std::span<std::uint64_t> values,
                                                              Reduce how) = 0;
  /// On rank 0, every rank's bytes, by rank. Elsewhere nothing.
  [[nodiscard]] virtual std::vector<std::string> gather(std::string_view mine) = 0;
  /// Rank 0's bytes.
  [[nodiscard]] virtual std::string broadcast(std::string_view bytes) = 0;
  /// Every rank's bytes, by rank.
  [[nodiscard]] virtual std::vector<std::string> all_gather(std::string_view mine) = 0;
  /// Sends `parts[r]` to rank r; returns what each rank sent here. Empty parts cost no message.
  [[nodiscard]] virtual std::vector<std::string> all_to_all(std::vector<std::string> parts) = 0;

  [[nodiscard]] std::uint64_t reduced(std::uint64_t value, Reduce how) {
    reduce({&value, 1}, how);
    return value;
  }
  /// Whether all ranks pass the same value. Its highest bit is ignored.
  [[nodiscard]] bool is_same_everywhere(std::uint64_t value) {
    std::array<std::uint64_t, 2> highest{value & INT64_MAX, ~value & INT64_MAX};
    reduce(highest, Reduce::max);
    return highest.front() + highest.back() == INT64_MAX;
  }
};

/// The group of one process, which needs no MPI.
[[nodiscard]] std::unique_ptr<Comm> solo_comm();

}  // namespace datastage
