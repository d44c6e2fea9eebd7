#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/sys/error.hpp"

namespace datastage {

/// The one description of an option, from which parsing, --help, the man page and completion follow.
struct Option {
  std::string_view name;     ///< Without dashes.
  std::string_view letters;  ///< Short forms, if any: "rR".
  std::string_view value;    ///< Empty for a flag; else "FILE", "DIRECTORY", "SIZE", "auto|off" and so on.
  std::string_view help;
  std::string_view if_empty;  ///< What an empty value stands for. Without it, --name= is a mistake.
};

struct Program {
  std::string_view name;
  std::string_view summary;             ///< One line, lower case, as after "name - " in a man page.
  std::vector<std::string_view> usage;  ///< What may follow the name, one form each.
  std::vector<Option> options;          ///< --help, --version and the like are implied.
  std::string_view notes;               ///< Closing paragraphs.
  bool wraps_command = false;           ///< The first operand ends the options.
};

/// The error for a command line that makes no sense. It points to --help.
[[nodiscard]] Error mistake_in(const Program& program, std::string_view what);

/// A parsed command line. Every mistake throws Error with Exit::usage and says what to type instead.
/// Asking for an option that the program does not declare is a bug, and fails an assertion.
class Arguments {
 public:
  /// `argv` starts with the program's name.
  Arguments(const Program& program, const std::vector<std::string>& argv);

  [[nodiscard]] const std::vector<std::string>& operands() const { return operands_; }
  /// The text that --help, --version, --man-page or --bash-completion asked for, if one did.
  [[nodiscard]] const std::optional<std::string>& answer() const { return answer_; }

  /// The options that were given, in order, each as "--name" or "--name=value".
  [[nodiscard]] std::vector<std::string> long_forms() const;
  [[nodiscard]] bool has(std::string_view name) const { return text(name).has_value(); }
  /// Which of these options came last, or "".
  [[nodiscard]] std::string_view last_of(std::initializer_list<std::string_view> names) const;
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;
  /// The last value given.
  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  /// In lower case; one of the "a|b" alternatives that the option lists.
  [[nodiscard]] std::optional<std::string> choice(std::string_view name) const;
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view name, std::uint64_t least,
                                                    std::uint64_t most) const;
  [[nodiscard]] std::optional<std::uint64_t> size(std::string_view name, std::uint64_t least,
                                                  std::uint64_t most) const;

  /// The error for a value of this option that is not what was `expected`.
  [[nodiscard]] Error invalid(std::string_view name, std::string_view expected) const;

 private:
  struct GivenOption {
    std::string_view name;
    std::string value;
  };

  [[nodiscard]] const Option& declared(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> standard_answer() const;

  Program program_;  ///< With the implied options.
  std::vector<GivenOption> given_;
  std::vector<std::string> operands_;
  std::optional<std::string> answer_;
};

}  // namespace datastage
