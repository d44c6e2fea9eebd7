#include "datastage/sys/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cwchar>
#include <cwctype>
#include <tuple>

namespace datastage {
namespace {

/// The length of the printable character that `text` starts with, or 0.
std::size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < ' ' || first == 0x7f) return 0;
  if (first < 0x80) return 1;
  static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const previous = uselocale(utf8);
  wchar_t character = 0;
  std::mbstate_t state{};
  const std::size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
  const bool printable = length <= text.size() && std::iswprint(character) != 0;
  uselocale(previous);
  return printable ? length : 0;
}

template <typename Number>
std::optional<Number> parse_whole(std::string_view text, auto format) {
  text = trimmed(text);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, format);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// The C escape of a byte that has a name, or "".
std::string_view named_escape(char byte) {
  switch (byte) {
    case '\\': return "\\\\";
    case '\n': return "\\n";
    case '\t': return "\\t";
    case '\r': return "\\r";
    default: return "";
  }
}

/// The power of 1024 that "", "b", "k", "kb", "kib" and so on stand for.
std::optional<int> power_of_unit(std::string_view unit) {
  if (unit.ends_with('b')) unit.remove_suffix(1);
  if (unit.empty()) return 0;
  const std::size_t prefix = std::string_view{"kmgtp"}.find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "i")) return std::nullopt;
  return static_cast<int>(prefix) + 1;
}

/// "gpu07" is {"gpu", "07"}.
struct HostName {
  explicit HostName(std::string_view name)
      : stem{name.substr(0, name.find_last_not_of("0123456789") + 1)}, digits{name.substr(stem.size())} {}

  std::string_view stem;
  std::string_view digits;
};

/// Whether `digits` is the next number after `earlier`, padded alike.
bool is_next_number(std::string_view digits, std::string_view earlier) {
  return digits == fmt::format("{:0{}}", parse_number(earlier).value_or(0) + 1, earlier.size());
}

/// "01-03,07", from numbers in ascending order.
std::string format_number_ranges(const std::vector<std::string_view>& numbers) {
  std::vector<std::string> ranges;
  std::size_t first = 0;
  while (first < numbers.size()) {
    std::size_t last = first;
    while (last + 1 < numbers.size() && is_next_number(numbers[last + 1], numbers[last])) ++last;
    std::string range{numbers[first]};
    if (last > first) range += fmt::format("-{}", numbers[last]);
    ranges.push_back(range);
    first = last + 1;
  }
  return fmt::to_string(fmt::join(ranges, ","));
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    const std::string_view escape = named_escape(text[0]);
    if (!escape.empty()) {
      out += escape;
    } else if (length == 0) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

std::string quote(std::string_view text) { return fmt::format("'{}'", escaped(text)); }

std::string without_digits(std::string text) {
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  return text;
}

std::string lower(std::string_view text) {
  std::string out{text};
  for (char& letter : out) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return out;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (end > begin) words.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return words;
}

std::optional<std::uint64_t> parse_number(std::string_view text, int base) {
  return parse_whole<std::uint64_t>(text, base);
}

std::optional<double> parse_decimal(std::string_view text) {
  const auto value = parse_whole<double>(text, std::chars_format::fixed);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const std::string clean = lower(trimmed(text));
  const std::size_t cut = std::min(clean.find_first_not_of("0123456789."), clean.size());
  const auto count = parse_decimal(clean.substr(0, cut));
  const auto power = power_of_unit(trimmed(std::string_view{clean}.substr(cut)));
  if (!count || !power) return std::nullopt;
  const double bytes = std::ldexp(*count, 10 * *power);
  if (bytes >= 0x1p63) return std::nullopt;
  return static_cast<std::uint64_t>(bytes);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1_KiB) return fmt::format("{} B", bytes);
  const int power = std::ilogb(static_cast<double>(bytes)) / 10;
  return fmt::format("{:.1f} {}iB", std::ldexp(static_cast<double>(bytes), -10 * power), "KMGTPE"[power - 1]);
}

std::string format_hosts(std::vector<std::string> hosts) {
  std::ranges::sort(hosts, {}, [](const std::string& host) {
    const HostName name{host};
    return std::tuple{name.stem, name.digits.size(), name.digits};
  });
  hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());

  std::vector<std::string> groups;
  std::size_t first = 0;
  while (first < hosts.size()) {
    const HostName name{hosts[first]};
    std::vector<std::string_view> numbers{name.digits};
    for (std::size_t next = first + 1; next < hosts.size() && !name.digits.empty(); ++next) {
      const HostName other{hosts[next]};
      if (other.stem != name.stem) break;
      numbers.push_back(other.digits);
    }
    if (numbers.size() == 1) {
      groups.push_back(hosts[first]);
    } else {
      groups.push_back(fmt::format("{}[{}]", name.stem, format_number_ranges(numbers)));
    }
    first += numbers.size();
  }
  return escaped(fmt::to_string(fmt::join(groups, ",")));
}

}  // namespace datastage
