#include "datastage/cli/help.hpp"

#include <fmt/core.h>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t page_width = 100;
constexpr std::size_t help_column = 32;

std::string option_lines(const Option& option) {
  std::string line = "  ";
  for (const char letter : option.letters) line += fmt::format("-{}, ", letter);
  line = fmt::format("{:6}--{} {}", line, option.name, option.value);

  std::string text;
  const auto break_line = [&] {
    text += line + '\n';
    line.clear();
  };
  if (line.size() >= help_column) break_line();
  for (const std::string_view word : split(option.help, " ")) {
    if (line.size() + word.size() >= page_width) break_line();
    line = fmt::format("{:{}} {}", line, help_column, word);
  }
  return text + line + '\n';
}

}  // namespace

std::string help_text(const Program& program) {
  std::string text = fmt::format("{} - {}\n\n", program.name, program.summary);
  std::string_view lead = "Usage:";
  for (const std::string_view form : program.usage) {
    text += fmt::format("{} {} {}\n", lead, program.name, form);
    lead = "   or:";
  }
  text += "\nOptions:\n";
  for (const Option& option : program.options) text += option_lines(option);
  return fmt::format("{}\n{}\n", text, program.notes);
}

}  // namespace datastage
