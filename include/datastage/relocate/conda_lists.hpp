#pragma once

#include <optional>

#include "datastage/relocate/substitution.hpp"

// The lists that say which files of a conda environment hold its prefix.

namespace datastage {

struct ListedFile {
  std::string path;  ///< Relative to the environment.
  Format format = Format::text_or_binary;
  std::string placeholder;  ///< The one that its package was built with, if the list tells.
};

/// From a package's record in conda-meta, as conda, mamba or pixi write it. Nothing if it is no such record.
[[nodiscard]] std::optional<std::vector<ListedFile>> parse_conda_meta(std::string_view json);

/// From the script bin/conda-unpack, which conda-pack adds. Nothing if it has no list in the known form.
[[nodiscard]] std::optional<std::vector<ListedFile>> parse_conda_unpack(std::string_view script);

}  // namespace datastage
