#include "datastage/transport/nccl/gpu_params.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

// Each returns whether the value had the right type.

bool read_param(const nlohmann::json& value, std::uint64_t& number) {
  if (value.is_number_unsigned()) value.get_to(number);
  return number > 0;
}

bool read_param(const nlohmann::json& value, std::string& text) {
  if (value.is_string()) text = trimmed(value.get<std::string>());
  return !text.empty();
}

bool read_param(const nlohmann::json& value, Version& version) {
  if (value.is_string()) version = parse_version(value.get<std::string>()).value_or(Version{});
  return !version.empty();
}

bool read_param(const nlohmann::json& value, std::vector<Version>& versions) {
  return value.is_array() && !value.empty() && std::all_of(value.begin(), value.end(), [&](const auto& item) {
           return read_param(item, versions.emplace_back());
         });
}

template <auto Member>
bool read_member(const nlohmann::json& value, GpuParams& params) {
  return read_param(value, params.*Member = GpuParams{}.*Member);
}

struct GpuParamKey {
  std::string_view name;
  std::string_view expected;
  bool (*read)(const nlohmann::json&, GpuParams&);
};

constexpr std::string_view a_version = R"(a version in quotes, such as "12.4")";
constexpr std::array<GpuParamKey, 6> gpu_param_keys{{
    {"GPUMemoryMB", "a positive integer", read_member<&GpuParams::memory_mib>},
    {"CUDACapabilities", R"(a list of versions, such as ["9.0"])", read_member<&GpuParams::capabilities>},
    {"CUDARuntime", a_version, read_member<&GpuParams::runtime>},
    {"CUDARuntimeVersion", a_version, read_member<&GpuParams::runtime_library>},
    {"CUDADriverVersion", a_version, read_member<&GpuParams::driver>},
    {"GPUName", R"(a name in quotes, such as "H100")", read_member<&GpuParams::name>},
}};

std::string unknown_gpu_param(std::string_view name) {
  std::vector<std::string_view> known(gpu_param_keys.size());
  std::ranges::transform(gpu_param_keys, known.begin(), &GpuParamKey::name);
  return fmt::format("unknown key {} (the keys are {})", quote(name), fmt::join(known, ", "));
}

/// Whole words, so that "A10" does not match an A100.
bool name_has_words(const std::string& name, const std::string& words) {
  const auto spaced = [](const std::string& text) {
    return fmt::format(" {} ", fmt::join(split(lower(text), " -_"), " "));
  };
  return spaced(name).find(spaced(words)) != std::string::npos;
}

}  // namespace

std::optional<Version> parse_version(std::string_view text) {
  Version version;
  for (const std::string_view part : split(text, ".")) {
    const auto number = parse_number(part);
    if (!number) return std::nullopt;
    version.push_back(*number);
  }
  if (std::ssize(version) != std::ranges::count(text, '.') + 1) return std::nullopt;
  while (!version.empty() && version.back() == 0) version.pop_back();
  return version;
}

std::string format_version(Version version) {
  if (version.empty()) return "unknown";
  if (version.size() == 1) version.push_back(0);
  return fmt::format("{}", fmt::join(version, "."));
}

GpuParams parse_gpu_params(std::string_view json) {
  const auto object = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) {
    throw Error{Exit::usage,
                R"(--gpu-params takes a JSON object, such as '{"GPUMemoryMB": 40000}', not )" + quote(json)};
  }
  GpuParams params;
  std::vector<std::string> mistakes;
  for (const auto& item : object.items()) {
    const auto* key = std::ranges::find(gpu_param_keys, lower(trimmed(item.key())),
                                        [](const GpuParamKey& known) { return lower(known.name); });
    if (key == gpu_param_keys.end()) {
      mistakes.push_back(unknown_gpu_param(item.key()));
    } else if (!key->read(item.value(), params)) {
      mistakes.push_back(
          fmt::format("{} takes {}, not {}", key->name, key->expected, escaped(item.value().dump())));
    }
  }
  if (!mistakes.empty()) throw Error{Exit::usage, fmt::format("--gpu-params: {}", fmt::join(mistakes, "; "))};
  return params;
}

std::optional<std::string> shortfall(const GpuFacts& gpu, const GpuParams& wanted) {
  const auto too_old = [](std::string_view key, const Version& least, const Version& found) {
    return fmt::format("{} asks for {}, but the node has {}", key, format_version(least),
                       found.empty() ? "none" : format_version(found));
  };
  if (gpu.memory_bytes / 1_MiB < wanted.memory_mib) {
    return fmt::format("GPUMemoryMB asks for {}, but the GPU has {}", wanted.memory_mib,
                       gpu.memory_bytes / 1_MiB);
  }
  if (!wanted.capabilities.empty() && std::ranges::count(wanted.capabilities, gpu.capability) == 0) {
    return fmt::format("CUDACapabilities does not list the GPU's {}", format_version(gpu.capability));
  }
  if (!wanted.name.empty() && !name_has_words(gpu.name, wanted.name)) {
    return fmt::format("GPUName asks for {}, but the GPU is {}", quote(wanted.name), quote(gpu.name));
  }
  if (gpu.cuda < wanted.runtime) return too_old("CUDARuntime", wanted.runtime, gpu.cuda);
  if (gpu.runtime_library < wanted.runtime_library) {
    return too_old("CUDARuntimeVersion", wanted.runtime_library, gpu.runtime_library);
  }
  // The driver's own releases have had three digits since before CUDA.
  const Version& driver = wanted.driver < Version{100} ? gpu.cuda : gpu.driver;
  if (driver < wanted.driver) return too_old("CUDADriverVersion", wanted.driver, driver);
  return std::nullopt;
}

}  // namespace datastage
