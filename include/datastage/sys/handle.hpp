#pragma once

#include <memory>

namespace datastage {

template <auto Release>
struct ReleaseWith {
  void operator()(auto* handle) const noexcept { Release(handle); }
};

/// The one owner of a C library's handle.
template <typename T, auto Release>
using Handle = std::unique_ptr<T, ReleaseWith<Release>>;

}  // namespace datastage
