#pragma once

#include <optional>
#include <string>
#include <string_view>

// Paths as plain bytes. None of these functions touches a file system.

namespace datastage {

/// "/a" for "/a/b", and "" for "/a" or "a".
[[nodiscard]] inline std::string_view parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

[[nodiscard]] inline std::string_view name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

/// False for "", "." and "..".
[[nodiscard]] inline bool is_proper_name(std::string_view name) {
  return !name.empty() && name != "." && name != "..";
}

[[nodiscard]] inline std::string_view without_final_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

[[nodiscard]] inline std::string joined(std::string_view directory, std::string_view name) {
  std::string path{without_final_slashes(directory)};
  return path.append("/").append(name);
}

/// The path of the entry `name` of `directory`. An empty name means the directory itself, and an empty
/// directory the working directory.
[[nodiscard]] inline std::string entry_path(std::string_view directory, std::string_view name) {
  if (directory.empty()) return std::string{name};
  return name.empty() || name == "." ? std::string{directory} : joined(directory, name);
}

/// "/b/c" for "/a/b/c" below "/a", "" for "/a" itself, and nothing for a path elsewhere.
[[nodiscard]] inline std::optional<std::string_view> below(std::string_view root, std::string_view path) {
  root = without_final_slashes(root);
  if (!path.starts_with(root)) return std::nullopt;
  const std::string_view rest = without_final_slashes(path.substr(root.size()));
  return rest.empty() || rest[0] == '/' ? std::optional{rest} : std::nullopt;
}

}  // namespace datastage
