#include "datastage/cli/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include "datastage/cli/help.hpp"
#include "datastage/sys/assert.hpp"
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

/// Null if there is none of that name.
const Option* find_option(const Program& program, std::string_view name) {
  const auto found = std::ranges::find(program.options, name, &Option::name);
  return found == program.options.end() ? nullptr : &*found;
}

/// Null unless `word` is "--" and an option's name.
const Option* find_long_option(const Program& program, std::string_view word) {
  return word.starts_with("--") ? find_option(program, word.substr(2)) : nullptr;
}

/// Boost allows an option only one letter, so each letter is described to it as an option of its own.
po::options_description describe(const Program& program) {
  po::options_description description;
  for (const Option& option : program.options) {
    const bool is_flag = option.value.empty();
    const auto add = [&](const std::string& names) {
      description.add_options()(names.c_str(), new po::untyped_value{is_flag});
    };
    add(std::string{option.name});
    for (const char letter : option.letters) add({',', letter});
  }
  return description;
}

/// Boost's key for an option is its name, or "-x" if it was given by a letter.
const Option& option_of_key(const Program& program, const std::string& key) {
  const auto found = std::ranges::find_if(program.options, [&](const Option& option) {
    return key[0] == '-' ? option.letters.find(key[1]) != std::string_view::npos : option.name == key;
  });
  ensure(found != program.options.end(), "Boost accepts only the options that were described to it");
  return *found;
}

/// A style parser for Boost. At the first word that is no option, it takes all the rest as operands.
std::vector<po::option> take_wrapped_command(std::vector<std::string>& words) {
  // Boost also offers each option's value, alone, to see whether it is an option. A last word needs no help.
  if (words.size() < 2 || words.front().starts_with('-')) return {};
  std::vector<po::option> operands;
  for (const std::string& word : words) {
    po::option operand;
    operand.value = {word};
    operand.original_tokens = {word};
    operands.push_back(operand);
  }
  words.clear();
  return operands;
}

/// An additional parser for Boost, which itself refuses "--name=". It gives a name and a value, or neither.
std::pair<std::string, std::string> take_empty_value(const Program& program, std::string_view word) {
  if (!word.ends_with('=')) return {};
  word.remove_suffix(1);
  const Option* option = find_long_option(program, word);
  if (option == nullptr || option->if_empty.empty()) return {};
  return {std::string{option->name}, std::string{option->if_empty}};
}

/// Dice's coefficient of their pairs of letters: 1 for equal words, and 0 if they share no pair.
double likeness(std::string_view typed, std::string_view name) {
  double shared = 0;
  for (std::size_t at = 0; at + 1 < typed.size(); ++at) {
    if (name.find(typed.substr(at, 2)) != std::string_view::npos) ++shared;
  }
  return 2 * shared / static_cast<double>(typed.size() + name.size() - 2);
}

/// Names the option that is most like `word`, if it is alike enough.
std::string suggestion(const Program& program, std::string_view word) {
  constexpr double least_likeness = 0.6;
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  const std::string typed = lower(word.substr(0, word.find('=')));
  const Option best = std::ranges::max(program.options, {},
                                       [&](const Option& option) { return likeness(typed, option.name); });
  if (likeness(typed, best.name) < least_likeness) return "";
  return fmt::format(" (did you mean --{}?)", best.name);
}

Error unknown_option(const Program& program, std::string_view word) {
  std::string hint = suggestion(program, word);
  if (hint.empty() && std::ranges::count(program.options, "COMMAND", &Option::value) > 0) {
    hint = " (a COMMAND of several words needs quotes)";
  }
  return mistake_in(program, "unrecognised option " + quote(word) + hint);
}

Error missing_value(const Program& program, const po::invalid_command_line_syntax& error) {
  std::string name = error.get_option_name();
  const bool is_letter = name.size() == std::size("--x") - 1;  // In this error, Boost gives it two dashes.
  if (is_letter) name.erase(0, 1);
  return mistake_in(program, quote(name) + " needs a value");
}

std::vector<po::option> parse(const Program& program, const std::vector<std::string>& words) {
  const po::options_description description = describe(program);
  po::command_line_parser parser{words};
  parser.options(description);
  // No abbreviations: a new option must not change what an existing job script means.
  parser.style(po::command_line_style::unix_style & ~po::command_line_style::allow_guessing);
  parser.extra_parser([&](const std::string& word) { return take_empty_value(program, word); });
  if (program.wraps_command) parser.extra_style_parser(take_wrapped_command);
  try {
    return parser.run().options;
  } catch (const po::unknown_option& error) {
    throw unknown_option(program, error.get_option_name());
  } catch (const po::invalid_command_line_syntax& error) {
    if (error.kind() == po::invalid_syntax::missing_parameter) throw missing_value(program, error);
    throw mistake_in(program, escaped(error.what()));
  } catch (const po::error& error) {
    throw mistake_in(program, escaped(error.what()));
  }
}

/// Boost takes "--=x" for the operand "x".
void refuse_nameless_option(const Program& program, const po::option& operand) {
  const std::string& word = operand.original_tokens.front();
  if (operand.value.empty() || operand.value.front() != word) throw unknown_option(program, word);
}

/// In "--report --verify", taking the second for a value would stage when the user meant not to.
void refuse_option_as_value(const Program& program, const po::option& option) {
  const std::vector<std::string>& words = option.original_tokens;
  if (words.size() < 2 || find_long_option(program, words[1]) == nullptr) return;
  throw mistake_in(program, fmt::format("{} needs a value before {}", quote(words[0]), quote(words[1])));
}

}  // namespace

Error mistake_in(const Program& program, std::string_view what) {
  return {Exit::usage, fmt::format("{}; see '{} --help'", what, program.name)};
}

Arguments::Arguments(const Program& program, const std::vector<std::string>& argv)
    : program_{with_standard_options(program)} {
  for (const po::option& parsed : parse(program_, {argv.begin() + 1, argv.end()})) {
    const bool is_operand = parsed.position_key >= 0;
    if (is_operand) {
      refuse_nameless_option(program, parsed);
      operands_.push_back(parsed.value.front());
      continue;
    }
    refuse_option_as_value(program_, parsed);
    const Option& option = option_of_key(program_, parsed.string_key);
    const bool is_empty = parsed.value.empty() || parsed.value.front().empty();
    given_.push_back({option.name, is_empty ? std::string{option.if_empty} : parsed.value.front()});
  }
  answer_ = standard_answer();
}

const Option& Arguments::declared(std::string_view name) const {
  const Option* option = find_option(program_, name);
  ensure(option != nullptr, "the program declares every option that it looks up");
  return *option;
}

std::optional<std::string> Arguments::standard_answer() const {
  if (has("help")) return help_text(program_);
  if (has("bash-completion")) return bash_completion(program_);
  if (has("man-page")) return man_page(program_);
  if (has("version")) return fmt::format("{} {}\n", program_.name, DATASTAGE_VERSION);
  return std::nullopt;
}

std::vector<std::string> Arguments::long_forms() const {
  std::vector<std::string> forms;
  for (const GivenOption& given : given_) {
    const bool is_flag = declared(given.name).value.empty();
    forms.push_back(fmt::format("--{}{}{}", given.name, is_flag ? "" : "=", given.value));
  }
  return forms;
}

std::string_view Arguments::last_of(std::initializer_list<std::string_view> names) const {
  std::vector<std::string_view> wanted;
  for (const std::string_view name : names) wanted.push_back(declared(name).name);
  std::string_view last;
  for (const GivenOption& given : given_) {
    if (std::ranges::count(wanted, given.name) > 0) last = given.name;
  }
  return last;
}

std::vector<std::string> Arguments::all(std::string_view name) const {
  const Option& option = declared(name);
  std::vector<std::string> values;
  for (const GivenOption& given : given_) {
    if (given.name == option.name) values.push_back(given.value);
  }
  return values;
}

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto values = all(name);
  if (values.empty()) return std::nullopt;
  return values.back();
}

std::optional<std::string> Arguments::choice(std::string_view name) const {
  const auto typed = text(name);
  if (!typed) return std::nullopt;
  const std::string_view listed = declared(name).value;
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
