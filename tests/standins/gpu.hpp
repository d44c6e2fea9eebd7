#pragma once

// What the stand-ins for CUDA and NCCL share. Both end the process when they are misused, where the real
// libraries might corrupt data, hang or merely be slow.

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

#include "datastage/transport/nccl/api.hpp"

namespace standin {

/// GPU_STANDIN_NAME from the environment.
inline std::string setting(const std::string& name, const char* otherwise = "") {
  const char* value = std::getenv(("GPU_STANDIN_" + name).c_str());
  return value != nullptr ? value : otherwise;
}

inline void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "GPU stand-in: %s\n", rule);
  _exit(99);
}

/// Appends a line to this rank's file in the folder GPU_STANDIN_DIR.
inline void log(const std::string& line) {
  const char* node = std::getenv("DATASTAGE_NODE_NAME");
  const std::string name = (node != nullptr ? node : "local") + ("." + std::to_string(getpid())) + ".log";
  std::FILE* file = std::fopen((setting("DIR") + "/" + name).c_str(), "a");
  require(file != nullptr, "GPU_STANDIN_DIR must name a folder");
  std::fprintf(file, "%s\n", line.c_str());
  std::fclose(file);
}

/// Everything happens late, and the kind of work that GPU_STANDIN_SLOW names happens much later.
inline void dawdle(const char* kind) {
  std::this_thread::sleep_for(std::chrono::microseconds{setting("SLOW") == kind ? 15'000 : 100});
}

}  // namespace standin

// The CUDA stand-in's services to the NCCL stand-in.
extern "C" {
int standin_current_device();
void standin_enqueue(CUstream_st* stream, std::function<void()> work);
char* standin_device_bytes(datastage::DevicePointer address, std::size_t bytes);
}
