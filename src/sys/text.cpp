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
  if (static_cast<unsigned char>(text[0]) < 0x80) return text[0] >= ' ' && text[0] != '\x7f' ? 1 : 0;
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

/// "gpu07" is {"gpu", "07"}.
std::pair<std::string_view, std::string_view> stem_and_digits(std::string_view host) {
  const std::size_t cut = host.find_last_not_of("0123456789") + 1;
  return {host.substr(0, cut), host.substr(cut)};
}

bool follows(std::string_view digits, std::string_view earlier) {
  return digits == fmt::format("{:0{}}", parse_number(earlier).value_or(0) + 1, earlier.size());
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (const auto named = std::string_view{"\\\n\t\r"}.find(text[0]); named != std::string_view::npos) {
      out += {'\\', "\\ntr"[named]};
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
  std::string_view unit = trimmed(std::string_view{clean}.substr(cut));
  const std::size_t power = unit.empty() ? 0 : std::string_view{"kmgtp"}.find(unit[0]) + 1;
  if (power > 0) unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  if (!count || !(unit.empty() || unit == "b")) return std::nullopt;
  const double bytes = std::ldexp(*count, static_cast<int>(10 * power));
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
    const auto [stem, digits] = stem_and_digits(host);
    return std::tuple{stem, digits.size(), digits};
  });
  hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());

  std::vector<std::string> groups;
  for (std::size_t next = 0; next < hosts.size();) {
    const std::size_t first = next;
    const auto [stem, first_digits] = stem_and_digits(hosts[next++]);
    std::vector<std::string> spans{std::string{first_digits}};
    std::string_view low = first_digits;
    std::string_view high = first_digits;
    for (; !low.empty() && next < hosts.size() && stem_and_digits(hosts[next]).first == stem; ++next) {
      const std::string_view digits = stem_and_digits(hosts[next]).second;
      if (follows(digits, high)) {
        spans.back() = fmt::format("{}-{}", low, digits);
      } else {
        spans.emplace_back(low = digits);
      }
      high = digits;
    }
    groups.push_back(next - first == 1 ? hosts[first] : fmt::format("{}[{}]", stem, fmt::join(spans, ",")));
  }
  return escaped(fmt::to_string(fmt::join(groups, ",")));
}

}  // namespace datastage
