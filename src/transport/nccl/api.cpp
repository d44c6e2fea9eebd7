#include "datastage/transport/nccl/api.hpp"

#include <fmt/core.h>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

bool VendorLibrary::finished(const char* what, int status) const {
  if (status == 0 || status == pending_) return status == 0;
  throw Error{Exit::transport, fmt::format("{} failed: {}", what, escaped(explain(status)))};
}

std::string CudaApi::explain(int status) const {
  const char* text = nullptr;
  error_text.unchecked(status, &text);
  return text != nullptr ? text : fmt::format("CUDA error {}", status);
}

std::string NcclApi::explain(int status) const {
  const std::string text = library_.symbol<const char*(int)>("ncclGetErrorString")(status);
  const std::string_view detail =
      trimmed(library_.symbol<const char*(ncclComm*)>("ncclGetLastError")(nullptr));
  return detail.empty() ? text : fmt::format("{}: {}", text, detail);
}

}  // namespace datastage
