#include "datastage/sys/proc.hpp"

#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

std::string read_attribute(const std::string& path) {
  const std::string text = try_read(path).value_or("");
  return text.substr(0, text.find('\n'));
}

std::string boot_id() { return read_attribute("/proc/sys/kernel/random/boot_id"); }

std::optional<std::uint64_t> number_after(std::string_view table, std::string_view key) {
  for (const std::string_view line : split(table, "\n")) {
    const auto words = split(line, ": \t");
    if (words.size() > 1 && words[0] == key) return parse_number(words[1]);
  }
  return std::nullopt;
}

std::optional<std::uint64_t> meminfo_bytes(std::string_view key) {
  const auto kibibytes = number_after(try_read("/proc/meminfo").value_or(""), key);
  return kibibytes ? std::optional{*kibibytes * 1_KiB} : std::nullopt;
}

}  // namespace datastage
