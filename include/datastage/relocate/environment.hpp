#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace datastage {

/// A Python environment in the staged tree. Its paths there are as Entry::path().
struct Environment {
  enum class Type : std::uint8_t {
    conda,
    venv,
    base,  ///< Another installation of Python, on which a staged venv was made.
  };

  Type type = Type::conda;
  std::string root;
  std::string operand_root;  ///< That of the operand that holds it.
  /// The prefixes by which its files may know it. It has several if it was reached through links.
  std::vector<std::string> old_prefixes;
};

/// A path of the staged tree that lies in an environment.
struct PathInEnvironment {
  std::size_t environment = 0;  ///< The index of the innermost.
  std::string_view path;        ///< From its root, such as "/bin/pip".

  [[nodiscard]] bool is_in_bin() const;
  /// What follows ".../site-packages/", or "" for a path elsewhere.
  [[nodiscard]] std::string_view in_site_packages() const;
};

/// `environments` are sorted by root. The result points into `path`.
[[nodiscard]] std::optional<PathInEnvironment> locate(const std::vector<Environment>& environments,
                                                      std::string_view path);

}  // namespace datastage
