#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

/// "12.4" as {12, 4}. Trailing zeros are dropped, so that versions compare as vectors do.
using Version = std::vector<std::uint64_t>;

[[nodiscard]] std::optional<Version> parse_version(std::string_view text);
[[nodiscard]] std::string format_version(Version version);

/// What --gpu-params asks of every GPU. What it leaves out is empty, and asks nothing.
struct GpuParams {
  std::uint64_t memory_mib = 0;
  std::vector<Version> capabilities;  ///< Any one of them.
  Version runtime;                    ///< A CUDA release that the driver can run.
  Version runtime_library;            ///< The oldest libcudart.
  Version driver;                     ///< The oldest driver, by CUDA release (12.4) or by its own (550.54).
  std::string name;                   ///< Words of the GPU's name.
};

/// Throws Error with Exit::usage, which names every key that is unknown or has the wrong type.
[[nodiscard]] GpuParams parse_gpu_params(std::string_view json);

/// A GPU that this process can see, and the software around it.
struct GpuFacts {
  int device = 0;
  std::string bus_id;  ///< As "0000:3b:00.0".
  std::string name;
  std::uint64_t memory_bytes = 0;
  Version capability;
  Version cuda;             ///< The newest release that the driver can run.
  Version driver;           ///< Empty if unknown.
  Version runtime_library;  ///< Empty if there is none, or none was asked for.
};

/// The first requirement that `gpu` does not meet, in words.
[[nodiscard]] std::optional<std::string> shortfall(const GpuFacts& gpu, const GpuParams& wanted);

}  // namespace datastage
