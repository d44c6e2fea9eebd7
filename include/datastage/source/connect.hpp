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

/// The prefix that locate() finds, at less cost.
[[nodiscard]] std::string prefix_of(std::string_view operand);

/// For a relative path that leads nowhere because it starts with "~" or "HOST:": what to type instead.
[[nodiscard]] std::optional<std::string> misread_path(const std::string& typed);

/// Opens the storage at `prefix`. A job's first rank, and a program that runs alone, pass no ticket. The
/// other ranks pass the first one's Source::ticket().
[[nodiscard]] std::unique_ptr<Source> open_source(const std::string& prefix,
                                                  const std::optional<std::string>& ticket);
using OpenSource = std::function<decltype(open_source)>;

}  // namespace datastage
