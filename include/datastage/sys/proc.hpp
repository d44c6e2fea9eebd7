#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace datastage {

/// The number after `key` in a table like /proc/meminfo or a control group's memory.stat.
[[nodiscard]] std::optional<std::uint64_t> number_after(std::string_view table, std::string_view key);

[[nodiscard]] std::optional<std::uint64_t> meminfo_bytes(std::string_view key);

}  // namespace datastage
