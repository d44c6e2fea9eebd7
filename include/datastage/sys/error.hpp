#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

namespace datastage {

/// The exit statuses of docs/usage.md. Each tells a job script what to do next.
enum class Exit : int { ok = 0, differs = 1, usage = 2, source = 3, destination = 4, transport = 5 };

/// A failure that users can act on. Its text is safe to print; the reporter adds host, rank and phase.
class Error : public std::runtime_error {
 public:
  Error(Exit status, const std::string& message, int code = 0)
      : std::runtime_error{message}, status_{status}, code_{code} {}

  [[nodiscard]] Exit status() const noexcept { return status_; }
  /// The errno behind it, or 0.
  [[nodiscard]] int code() const noexcept { return code_; }

 private:
  Exit status_;
  int code_;
};

/// "cannot OPERATION 'PATH': CAUSE"
[[nodiscard]] Error io_error(Exit status, std::string_view operation, std::string_view path,
                             int code = errno);

/// Whether an errno says that a path leads to nothing that this user can see, and not that storage has
/// failed.
[[nodiscard]] bool is_out_of_reach(int code);

/// Writes to stderr in one call, so that the lines of several ranks do not mix.
void say(std::string_view line) noexcept;

/// Says "datastage: warning: HOST: text".
void warn(std::string_view text);

/// Prints "PROGRAM: message" for an exception that reached main(), and returns the exit status.
[[nodiscard]] int report_fatal(std::string_view program, const std::exception& error) noexcept;

}  // namespace datastage
