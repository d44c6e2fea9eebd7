#include "datastage/cli/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include "datastage/cli/help.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

namespace po = boost::program_options;

Program with_standard_options(Program program) {
  program.options.push_back({"help", "h", "", "Print this help."});
  program.options.push_back({"version", "", "", "Print the version."});
  program.options.push_back({"man-page", "", "", "Print the manual page, as roff."});
  program.options.push_back({"bash-completion", "", "", "Print the completion script for bash."});
  return program;
}

po::options_description describe(const Program& program) {
  po::options_description description;
  for (const Option& option : program.options) {
    const auto add = [&](const std::string& names) {
      description.add_options()(names.c_str(), new po::untyped_value{option.value.empty()});
    };
    add(std::string{option.name});
    for (const char letter : option.letters) add({',', letter});
  }
  return description;
}

/// Boost calls an option that was given by its letter "-x".
std::string long_name(const Program& program, const std::string& key) {
  const auto found = std::ranges::find_if(program.options, [&](const Option& option) {
    return key[0] == '-' && option.letters.find(key[1]) != std::string_view::npos;
  });
  return found == program.options.end() ? key : std::string{found->name};
}

/// Where the wrapped command starts: at the first word that is neither an option nor an option's value.
std::size_t command_start(const Program& program, const std::vector<std::string>& words) {
  std::size_t at = 0;
  while (at < words.size() && words[at].starts_with('-') && words[at] != "--") {
    const std::string name =
        words[at].starts_with("--") ? words[at].substr(2) : long_name(program, words[at]);
    const auto option = std::ranges::find(program.options, name, &Option::name);
    at += option != program.options.end() && !option->value.empty() ? 2 : 1;
  }
  return std::min(at, words.size());
}

bool is_long_option(const Program& program, std::string_view word) {
  return word.starts_with("--") && std::ranges::count(program.options, word.substr(2), &Option::name) > 0;
}

/// Names the option that shares the most pairs of letters with `word`, if it shares enough.
std::string suggestion(const Program& program, std::string_view word) {
  const std::string typed = lower(word.substr(0, word.find('=')).substr(word.starts_with("--") ? 2 : 1));
  const auto likeness = [&](const Option& option) {
    double shared = 0;
    for (std::size_t at = 0; at + 1 < typed.size(); ++at) {
      shared += option.name.find(typed.substr(at, 2)) == std::string_view::npos ? 0 : 1;
    }
    return 2 * shared / static_cast<double>(typed.size() + option.name.size() - 2);
  };
  const Option best = std::ranges::max(program.options, {}, likeness);
  return likeness(best) < 0.6 ? "" : fmt::format(" (did you mean --{}?)", best.name);
}

Error unknown_option(const Program& program, std::string_view word) {
  std::string hint = suggestion(program, word);
  if (hint.empty() && std::ranges::count(program.options, "COMMAND", &Option::value) > 0) {
    hint = " (a COMMAND of several words needs quotes)";
  }
  return mistake_in(program, "unrecognised option " + quote(word) + hint);
}

std::vector<po::option> parse(const Program& program, std::vector<std::string> words) {
  if (program.wraps_command) {
    const auto start = words.begin() + static_cast<std::ptrdiff_t>(command_start(program, words));
    if (start != words.end() && *start != "--") words.insert(start, "--");
  }
  const po::options_description description = describe(program);
  // No abbreviations: a new option must not change what an existing job script means.
  const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
  try {
    return po::command_line_parser{words}.options(description).style(style).run().options;
  } catch (const po::unknown_option& error) {
    throw unknown_option(program, error.get_option_name());
  } catch (const po::invalid_command_line_syntax& error) {
    if (error.kind() != po::invalid_syntax::missing_parameter) {
      throw mistake_in(program, escaped(error.what()));
    }
    const std::string name = error.get_option_name();  // Here, Boost calls "-x" "--x".
    throw mistake_in(program, quote(name.substr(name.size() == 3 ? 1 : 0)) + " needs a value");
  } catch (const po::error& error) {
    throw mistake_in(program, escaped(error.what()));
  }
}

}  // namespace

Error mistake_in(const Program& program, std::string_view what) {
  return {Exit::usage, fmt::format("{}; see '{} --help'", what, program.name)};
}

Arguments::Arguments(const Program& program, const std::vector<std::string>& argv) : program_{&program} {
  const Program full = with_standard_options(program);
  for (const po::option& option : parse(full, {argv.begin() + 1, argv.end()})) {
    const std::string value = option.value.empty() ? "" : option.value.front();
    if (option.position_key >= 0) {
      // Boost takes "--=x" for the operand "x".
      if (const std::string& word = option.original_tokens.front(); word != value) {
        throw unknown_option(program, word);
      }
      operands_.push_back(value);
    } else {
      // In "--report --verify", taking the second for a value would stage when the user meant not to.
      if (const auto& words = option.original_tokens; words.size() > 1 && is_long_option(full, words[1])) {
        throw mistake_in(program,
                         fmt::format("{} needs a value before {}", quote(words[0]), quote(words[1])));
      }
      given_.emplace_back(long_name(full, option.string_key), value);
    }
  }
  if (has("version")) answer_ = fmt::format("{} {}\n", program.name, DATASTAGE_VERSION);
  if (has("man-page")) answer_ = man_page(full);
  if (has("bash-completion")) answer_ = bash_completion(full);
  if (has("help")) answer_ = help_text(full);
}

std::string_view Arguments::last_of(std::initializer_list<std::string_view> names) const {
  std::string_view last;
  for (const auto& [name, value] : given_) {
    if (std::ranges::find(names, name) != names.end()) last = name;
  }
  return last;
}

std::vector<std::string> Arguments::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : given_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto values = all(name);
  return values.empty() ? std::nullopt : std::optional{values.back()};
}

std::optional<std::string> Arguments::choice(std::string_view name) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  const std::string_view listed = std::ranges::find(program_->options, name, &Option::name)->value;
  const auto choices = split(listed, "|");
  std::string value = lower(trimmed(*typed));
  if (std::ranges::find(choices, value) == choices.end()) throw invalid(name, listed);
  return value;
}

std::optional<std::uint64_t> Arguments::number(std::string_view name, std::uint64_t least,
                                               std::uint64_t most) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  const auto value = parse_number(*typed);
  if (value && *value >= least && *value <= most) return value;
  throw invalid(name, fmt::format("a whole number from {} to {}", least, most));
}

std::optional<std::uint64_t> Arguments::size(std::string_view name, std::uint64_t least,
                                             std::uint64_t most) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  const auto value = parse_size(*typed);
  if (value && *value >= least && *value <= most) return value;
  throw invalid(name, fmt::format("a size from {} to {}, written like 8M or 1.5G", format_size(least),
                                  format_size(most)));
}

Error Arguments::invalid(std::string_view name, std::string_view expected) const {
  return {Exit::usage, fmt::format("--{} takes {}, not {}", name, expected, quote(text(name).value_or("")))};
}

}  // namespace datastage
