#include "datastage/transport/nccl/gpu.hpp"

#include <doctest/doctest.h>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Why an H100 under driver 550.54.15 does not meet `json`, or what is wrong with `json`, or "".
std::string objection_to(std::string_view json) {
  const GpuFacts h100{.name = "NVIDIA H100-SXM5 80GB",
                      .memory_bytes = 81559_MiB,
                      .capability = {9},
                      .cuda = {12, 4},
                      .driver = {550, 54, 15},
                      .runtime_library = {12, 2}};
  try {
    return shortfall(h100, parse_gpu_params(json)).value_or("");
  } catch (const Error& error) {
    CHECK(error.status() == Exit::usage);
    return error.what();
  }
}

TEST_CASE("GPU requirements that are met") {
  for (const char* json : {"{}", R"({"GPUMemoryMB": 81559})", R"({"CUDACapabilities": ["8.0", "9.0"]})",
                           R"({"CUDACapabilities": [" 9 "]})", R"({"CUDARuntime": "12.4.0"})",
                           R"({"CUDARuntime": "9.2"})", R"({"CUDARuntimeVersion": "12.2"})",
                           R"({"CUDADriverVersion": "12.4"})", R"({"CUDADriverVersion": "550.54.09"})",
                           R"({"GPUName": "h100 sxm5"})", "\r\n{\"gpuname\": \"H100\"}\r\n"}) {
    CHECK_MESSAGE(objection_to(json).empty(), std::string{json});
  }
}

TEST_CASE("GPU requirements that are not met or are mistyped name the key") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"GPUMemoryMB": 81560})", "GPUMemoryMB asks for 81560, but the GPU has 81559"},
      {R"({"CUDACapabilities": ["8.0", "10.0"]})", "CUDACapabilities does not list the GPU's 9.0"},
      {R"({"CUDARuntime": "12.10"})", "CUDARuntime asks for 12.10, but the node has 12.4"},
      {R"({"CUDARuntimeVersion": "12.3"})", "CUDARuntimeVersion asks for 12.3, but the node has 12.2"},
      {R"({"CUDADriverVersion": "13"})", "CUDADriverVersion asks for 13.0, but the node has 12.4"},
      {R"({"CUDADriverVersion": "560.28"})", "CUDADriverVersion asks for 560.28, but the node has 550.54.15"},
      {R"({"GPUName": "H10"})", "GPUName asks for 'H10'"},
      {R"({"GPUMemoryMB": "8000"})", R"(GPUMemoryMB takes a positive integer, not "8000")"},
      {R"({"GPUMemoryMB": 0})", "GPUMemoryMB takes"},
      {R"({"GPUMemoryMB": -1})", "GPUMemoryMB takes"},
      {R"({"GPUMemoryMB": 1.5})", "GPUMemoryMB takes"},
      {R"({"GPUMemoryMB": true})", "GPUMemoryMB takes"},
      {R"({"CUDACapabilities": "9.0"})", "CUDACapabilities takes"},
      {R"({"CUDACapabilities": []})", "CUDACapabilities takes"},
      {R"({"CUDACapabilities": ["9.0", 8.0]})", "CUDACapabilities takes"},
      {R"({"CUDARuntime": 12.4})", "CUDARuntime takes"},
      {R"({"CUDARuntime": "12..4"})", "CUDARuntime takes"},
      {R"({"CUDARuntime": "twelve"})", "CUDARuntime takes"},
      {R"({"GPUName": null, "GPUMemory\u001b": 1})", "unknown key 'GPUMemory\\"},
      {R"({"GPUName": null, "GPUMemory": 1})", "GPUName takes"},
      {"[1]", "takes a JSON object"},
      {"{GPUName: H100}", "takes a JSON object"},
  };
  for (const auto& one : cases) {
    const std::string objection = objection_to(one.first);
    CHECK_MESSAGE(objection.find(one.second) != std::string::npos, one.first, ": ", objection);
  }
}

TEST_CASE("each rank is dealt the nearest GPU that is left") {
  using Dealt = std::vector<std::string>;
  CHECK(deal_gpus({{"b", "a"}, {"a", "b"}}) == Dealt{"b", "a"});
  CHECK(deal_gpus({{"a", "b", "c"}, {"a", "b", "c"}, {"b", "a", "c"}}) == Dealt{"a", "c", "b"});
  CHECK(deal_gpus({{"a", "b"}, {"a"}}) == Dealt{"b", "a"});
  CHECK(deal_gpus({{"a"}, {"a"}, {}}) == Dealt{"a", "", ""});
}

}  // namespace
}  // namespace datastage
