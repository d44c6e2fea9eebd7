#include "visible_gpus.hpp"

#include <unistd.h>

#include <algorithm>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// What NVIDIA's driver says about a GPU under `key`, or "".
std::string driver_fact(const GpuDevice& gpu, std::string_view key) {
  const std::string facts = try_read("/proc/driver/nvidia/gpus/" + gpu.bus_id + "/information").value_or("");
  for (const std::string_view line : split(facts, "\n")) {
    if (line.starts_with(key)) return std::string{trimmed(line.substr(key.size()))};
  }
  return {};
}

/// A control group or a container hides GPUs by denying their device files.
bool is_hidden(const GpuDevice& gpu) {
  const std::string minor = driver_fact(gpu, "Device Minor:");
  return !minor.empty() && access(("/dev/nvidia" + minor).c_str(), R_OK) < 0;
}

/// The GPUs among which the numbers in `words` count.
std::vector<GpuDevice> numbered_gpus(const std::vector<GpuDevice>& gpus,
                                     const std::vector<std::string_view>& words) {
  std::vector<GpuDevice> allowed = gpus;
  std::erase_if(allowed, is_hidden);
  if (!allowed.empty() && allowed.size() < gpus.size()) return allowed;

  // Slurm names a step's GPUs by their numbers on the node. If the list has others, it counts among those.
  const std::string of_step =
      environment("SLURM_STEP_GPUS").value_or(environment("SLURM_JOB_GPUS").value_or(""));
  const std::vector<std::string_view> granted = split(of_step, ",");
  const auto is_granted = [&](std::string_view word) { return std::ranges::count(granted, word) > 0; };
  if (granted.empty() || std::ranges::all_of(words, is_granted)) return gpus;
  allowed.clear();
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    if (is_granted(std::to_string(index))) allowed.push_back(gpus[index]);
  }
  return allowed;
}

}  // namespace

std::vector<GpuDevice> visible_gpus(const std::vector<GpuDevice>& gpus) {
  const std::string list =
      environment("CUDA_VISIBLE_DEVICES").value_or(environment("ROCR_VISIBLE_DEVICES").value_or(""));
  const std::vector<std::string_view> words = split(list, ", ");
  const std::vector<GpuDevice> numbered = numbered_gpus(gpus, words);
  std::vector<GpuDevice> visible;
  for (const std::string_view word : words) {
    // A UUID may be cut short.
    const auto has_uuid = [&](const GpuDevice& gpu) {
      return lower(driver_fact(gpu, "GPU UUID:")).starts_with(lower(word));
    };
    if (const auto index = parse_number(word); index && *index < numbered.size()) {
      visible.push_back(numbered[*index]);
    } else if (const auto named = std::ranges::find_if(gpus, has_uuid); named != gpus.end()) {
      visible.push_back(*named);
    } else {
      return gpus;
    }
  }
  return words.empty() ? numbered : visible;
}

}  // namespace datastage
