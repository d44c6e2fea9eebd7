#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace datastage {

/// Yields some of an archive's bytes from `offset` on, which are valid until the next call, and none at its
/// end. Only the reader of a zip archive ever asks for other bytes than the next.
using ArchiveInput = std::function<std::span<const std::byte>(std::uint64_t offset)>;

}  // namespace datastage
