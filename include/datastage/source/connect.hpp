#pragma once

#include <memory>
#include <optional>
#include <string>

#include "datastage/source/source.hpp"

namespace datastage {

/// A SOURCE operand, taken apart.
struct Location {
  std::string prefix;  ///< As Source::prefix().
  std::string path;    ///< Absolute, otherwise as typed: a final "/" or "/." matters to cp's rules.
};

/// Throws Error with Exit::usage for a malformed URI.
[[nodiscard]] Location locate(const std::string& operand);

/// For a relative path that leads nowhere because it starts with "~" or "HOST:": what to type instead.
[[nodiscard]] std::optional<std::string> misread_path(const std::string& typed);

/// Opens the storage at `prefix` for a job's first rank, or for a program that runs alone.
[[nodiscard]] std::unique_ptr<Source> connect(const std::string& prefix);

/// Opens the same storage on another rank, from the first rank's Source::ticket().
[[nodiscard]] std::unique_ptr<Source> join(const std::string& prefix, const std::string& ticket);

}  // namespace datastage
