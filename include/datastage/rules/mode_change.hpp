#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/sys/status.hpp"

namespace datastage {

/// A mode as chmod(1) takes it: octal, such as "750", or symbolic, such as "u+w,go=rX".
class ModeChange {
 public:
  /// Nothing if `text` is neither. A clause that names no class spares the bits of `umask`.
  [[nodiscard]] static std::optional<ModeChange> parse(std::string_view text, mode_t umask);

  [[nodiscard]] std::uint16_t apply(std::uint16_t mode, Kind kind) const;
  /// Whether the result does not depend on the mode before.
  [[nodiscard]] bool is_octal() const { return octal_.has_value(); }

 private:
  struct Step {
    unsigned classes = 0;  ///< The bits that "=" clears.
    unsigned allowed = 0;  ///< The bits that the step may set or take.
    char operation = '=';
    std::string rights;
  };

  std::optional<std::uint16_t> octal_;
  std::vector<Step> steps_;
};

}  // namespace datastage
