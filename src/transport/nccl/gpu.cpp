#include "datastage/transport/nccl/gpu.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "datastage/sys/error.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// What NCCL allocates for itself: kernels, and buffers for each channel of two communicators.
constexpr std::size_t nccl_own_bytes = 1_GiB;

/// Before 2.24, a communicator that does not block ends its calls by opening GPU 0. Before 2.22, two cannot
/// be aborted together, and before 2.18 the handle's address is used after the call has returned.
constexpr int oldest_nccl = 22400;

Version major_minor(int major, int minor) {
  return parse_version(fmt::format("{}.{}", major, minor)).value_or(Version{});
}

/// CUDA writes 12.4 as 12040.
Version cuda_release(int code) { return major_minor(code / 1000, code % 1000 / 10); }

/// The newest CUDA runtime on the library path, from release `newest` back to `oldest`.
Version installed_cuda_runtime(const Version& newest, const Version& oldest) {
  for (auto major = newest.front(); major >= oldest.front() && major > 0; --major) {
    try {
      int code = 0;
      SharedLibrary{fmt::format("libcudart.so.{}", major)}.symbol<int(int*)>("cudaRuntimeGetVersion")(&code);
      return cuda_release(code);
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

GpuFacts software_facts(const CudaApi& cuda, const GpuParams& wanted) {
  int code = 0;
  cuda.driver_version(&code);
  const std::string release = read_attribute("/sys/module/nvidia/version");
  GpuFacts facts{.cuda = cuda_release(code), .driver = parse_version(release).value_or(Version{})};
  if (!wanted.runtime_library.empty()) {
    facts.runtime_library = installed_cuda_runtime(facts.cuda, wanted.runtime_library);
  }
  return facts;
}

GpuFacts with_device_facts(GpuFacts facts, const CudaApi& cuda, int index) {
  cuda.device_at(&facts.device, index);
  const auto text = [&](const auto& query) {
    std::array<char, 256> buffer{};
    query(buffer.data(), buffer.size() - 1, facts.device);
    return std::string{buffer.data()};
  };
  const auto attribute = [&](int which) {
    int value = 0;
    cuda.device_attribute(&value, which, facts.device);
    return value;
  };
  facts.name = text(cuda.device_name);
  facts.bus_id = lower(text(cuda.device_bus_id));
  facts.capability = major_minor(attribute(vendor::cu_device_attribute_compute_capability_major),
                                 attribute(vendor::cu_device_attribute_compute_capability_minor));
  cuda.device_memory(&facts.memory_bytes, facts.device);
  return facts;
}

}  // namespace

std::vector<std::string> deal_gpus(const std::vector<std::vector<std::string>>& choices) {
  // Every first choice is served before any second one, and a rank with less choice before one with more.
  std::vector<std::size_t> ranks(choices.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, [&](std::size_t rank) { return choices[rank].size(); });

  std::vector<std::string> dealt(choices.size());
  for (std::size_t place = 0; place < choices[ranks.back()].size(); ++place) {
    for (const std::size_t rank : ranks) {
      if (!dealt[rank].empty() || place >= choices[rank].size()) continue;
      if (std::ranges::count(dealt, choices[rank][place]) == 0) dealt[rank] = choices[rank][place];
    }
  }
  return dealt;
}

std::string format_nccl_version(std::uint64_t code) {
  const std::uint64_t major_unit = code < 10000 ? 1000 : 10000;  // Before 2.9, it has a digit less.
  return format_version({code / major_unit, code % major_unit / 100, code % 100});
}

Gpu::Gpu(const GpuParams& wanted) {
  nccl.version(&nccl_version);
  if (nccl_version < oldest_nccl) {
    throw Error{Exit::usage,
                fmt::format("NCCL is {}, but datastage needs {} or later", format_nccl_version(nccl_version),
                            format_nccl_version(oldest_nccl))};
  }
  cuda.init(0);
  int count = 0;
  cuda.device_count(&count);
  const GpuFacts software = software_facts(cuda, wanted);
  std::string reason = "no GPU is visible";
  for (int index = 0; index < count; ++index) {
    const GpuFacts facts = with_device_facts(software, cuda, index);
    if (const auto lack = shortfall(facts, wanted)) {
      reason = *lack;
    } else {
      suitable_.push_back(facts);
    }
  }
  if (suitable_.empty()) throw Error{Exit::usage, reason};
}

Gpu::~Gpu() {
  if (context_ != nullptr) cuda.release_context.unchecked(device_);
}

std::vector<std::string> Gpu::choices(const std::vector<std::string>& nearest) const {
  std::vector<std::string> bus_ids(suitable_.size());
  std::ranges::transform(suitable_, bus_ids.begin(), &GpuFacts::bus_id);
  std::ranges::stable_sort(bus_ids, {},
                           [&](const std::string& id) { return std::ranges::find(nearest, id); });
  return bus_ids;
}

void Gpu::take(const std::string& bus_id) {
  device_ = std::ranges::find(suitable_, bus_id, &GpuFacts::bus_id)->device;
  // The primary context is the one that the runtime inside NCCL uses too.
  cuda.retain_context(&context_, device_);
  set_device();
}

std::size_t Gpu::budget_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  cuda.memory_info(&free, &total);
  return free - std::min(free, nccl_own_bytes);
}

}  // namespace datastage
