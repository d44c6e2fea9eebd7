#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

constexpr std::uint64_t operator""_KiB(unsigned long long count) { return count << 10U; }
constexpr std::uint64_t operator""_MiB(unsigned long long count) { return count << 20U; }
constexpr std::uint64_t operator""_GiB(unsigned long long count) { return count << 30U; }

/// Separates paths, since it is the one byte that none can hold.
constexpr std::string_view nul{"\0", 1};

/// Any bytes as one line of printable UTF-8: backslashes, controls and invalid bytes become C escapes.
[[nodiscard]] std::string escaped(std::string_view text);
/// escaped(), in single quotes.
[[nodiscard]] std::string quote(std::string_view text);

/// Messages that differ only in their numbers are equal after this.
[[nodiscard]] std::string without_digits(std::string text);
[[nodiscard]] std::string lower(std::string_view text);
[[nodiscard]] std::string_view trimmed(std::string_view text);
/// The non-empty runs between any of `separators`.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// The whole of `text`, less surrounding space, as a number.
[[nodiscard]] std::optional<std::uint64_t> parse_number(std::string_view text, int base = 10);
[[nodiscard]] std::optional<double> parse_decimal(std::string_view text);
/// "8388608", "8M", "8m", "8MB", "8MiB" or "1.5G", in powers of 1024.
[[nodiscard]] std::optional<std::uint64_t> parse_size(std::string_view text);
/// "1.5 GiB"
[[nodiscard]] std::string format_size(std::uint64_t bytes);

/// Host names as Slurm writes them, ready for --exclude: "gpu[01-03,07],login".
[[nodiscard]] std::string format_hosts(std::vector<std::string> hosts);

}  // namespace datastage
