#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// What the user or the site has told the communication libraries, in the environment or in their files.

namespace datastage {

struct Setting {
  std::string name;  ///< Of the environment variable, also where a file spells it otherwise.
  std::string value;
  std::string file;  ///< Empty for the environment.

  /// NAME=VALUE and the file, safe to print.
  [[nodiscard]] std::string text() const;
};

/// What the library that reads the variable `name` would find: the environment's value, or else that of its
/// configuration files. UCX, Open MPI and NCCL have such files.
[[nodiscard]] std::optional<Setting> library_setting(const std::string& name);
/// Its value alone, or "".
[[nodiscard]] std::string library_value(const std::string& name);

/// The directory of the UCX that MPI has loaded or is likely to load.
[[nodiscard]] std::optional<std::filesystem::path> ucx_directory();

/// The last value of `key` in lines of "key = value". UCX confines a section to some machines by the keys
/// "CPU vendor", "CPU model" and "Product name". Only the last can be judged here, so sections with the
/// others, which hold UCX's own defaults for a processor, are passed over.
[[nodiscard]] std::optional<std::string> configured_value(std::string_view text, std::string_view key);

}  // namespace datastage
