#include "datastage/sys/table.hpp"

#include <fmt/ranges.h>
#include <algorithm>

namespace datastage {

std::string format_table(const std::vector<TableRow>& rows) {
  std::vector<std::size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at + 1 < row.size(); ++at) widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      text += row[at] + (at + 1 < row.size() ? std::string(widths[at] - row[at].size() + 2, ' ') : "\n");
    }
  }
  return text;
}

std::string format_list(const std::vector<std::string>& words, std::string_view separator) {
  return words.empty() ? "-" : fmt::to_string(fmt::join(words, separator));
}

}  // namespace datastage
