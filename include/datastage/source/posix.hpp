#pragma once

#include <memory>

#include "datastage/source/source.hpp"

namespace datastage {

/// Whatever is mounted on this host.
[[nodiscard]] std::unique_ptr<Source> posix_source();

}  // namespace datastage
