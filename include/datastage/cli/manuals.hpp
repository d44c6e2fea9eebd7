#pragma once

#include <string_view>
#include <vector>

namespace datastage {

/// What a program's man page says beyond its --help.
struct Manual {
  struct Item {
    std::string_view literal;  ///< A command or a path.
    std::string_view text;
  };

  std::string_view description;  ///< An empty line starts a paragraph.
  std::vector<Item> examples;
  std::vector<Item> files;
};

[[nodiscard]] Manual manual_of(std::string_view program);

}  // namespace datastage
