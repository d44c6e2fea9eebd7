#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace datastage {

/// The first line of a file in /sys or /proc, or "".
[[nodiscard]] std::string read_attribute(const std::string& path);

/// Differs between machines, and is the same in all containers of one.
[[nodiscard]] std::string boot_id();

/// The number after `key` in a table like /proc/meminfo or a control group's memory.stat.
[[nodiscard]] std::optional<std::uint64_t> number_after(std::string_view table, std::string_view key);

[[nodiscard]] std::optional<std::uint64_t> meminfo_bytes(std::string_view key);

}  // namespace datastage
