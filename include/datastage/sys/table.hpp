#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace datastage {

using TableRow = std::vector<std::string>;

/// Lines whose cells are aligned on the left. A row's last cell may run on.
[[nodiscard]] std::string format_table(const std::vector<TableRow>& rows);

/// The words with `separator` between them, or "-" if there are none.
[[nodiscard]] std::string format_list(const std::vector<std::string>& words,
                                      std::string_view separator = ",");

}  // namespace datastage
