#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "datastage/sys/error.hpp"

namespace datastage {

/// A program and its arguments.
using Command = std::vector<std::string>;

[[nodiscard]] Command operator+(Command front, const Command& back);

/// Splits at white space, honouring quotes and backslashes as a shell does, and expands nothing.
/// Empty if a quote is left open.
[[nodiscard]] std::optional<Command> shell_words(std::string_view text);

struct CommandResult {
  int status = 0;  ///< As a shell gives it.
  std::string output;
};

enum class Capture : std::uint8_t { both_streams, stdout_only };

/// Runs `command` to its end, with nothing on stdin. Throws Error with Exit::usage if it cannot start.
[[nodiscard]] CommandResult run_command(const Command& command, Capture capture = Capture::both_streams);

/// Replaces this process by `command`. Returns only on failure, and says why.
[[nodiscard]] Error exec_command(const Command& command);

/// From now on SIGINT, SIGTERM and SIGHUP end the running command instead of this process, which can tidy up.
void catch_interruptions();
/// The last such signal, or 0.
[[nodiscard]] int interruption();

}  // namespace datastage
