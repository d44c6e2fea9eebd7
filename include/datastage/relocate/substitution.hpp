#pragma once

#include <string_view>

#include "datastage/model/edits.hpp"

// Replacing prefixes in one file. A prefix is the absolute path of an environment.

namespace datastage {

/// conda builds its packages under a placeholder of this length, so that binary files have room for a prefix.
constexpr std::size_t usual_placeholder_bytes = 255;

struct PrefixChange {
  std::string from;
  std::string to;
  /// A placeholder counts wherever it stands. A real path does not count as part of a longer name.
  bool is_placeholder = false;
};

enum class Format : std::uint8_t {
  text,
  binary,          ///< Nothing may move, so each string is padded with NULs.
  text_or_binary,  ///< A NUL shows which.
  text_or_other,   ///< A file with a NUL has no padding, so only its RPATH can change.
};

struct Substitution {
  std::vector<PrefixChange> changes;
  Format format = Format::text_or_other;
  std::size_t placeholder_bytes = usual_placeholder_bytes;
};

struct Substituted {
  Edits edits;
  /// A change for which a binary file has no room. Then there are no edits.
  const PrefixChange* too_long = nullptr;
};

/// Where two changes match, the longer prefix wins, and then the earlier. A script stays runnable even if its
/// new interpreter has a space or is too long for the first line. `path` is the file's new one.
[[nodiscard]] Substituted substitute(const Content& content, std::string_view path,
                                     const Substitution& substitution);

/// The same for a string by itself.
[[nodiscard]] std::string with_new_prefixes(std::string_view text, const std::vector<PrefixChange>& changes);

/// Whether scripts, Python strings and PATH can all hold the path as it is, or in plain quotes.
[[nodiscard]] bool can_be_prefix(std::string_view path);

}  // namespace datastage
