#include <fmt/core.h>

#include "datastage/cli/help.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

// Bash cuts --bind=auto into three words. Where there is no reply, "-o default" offers file names.
constexpr std::string_view completion_script = R"(_{name}() {{
  local word=${{2#=}} previous=$3
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  COMPREPLY=()
  case $previous in
{cases}    *) [[ $word != -* ]] || mapfile -t COMPREPLY < <(compgen -W '{options}' -- "$word") ;;
  esac
}}
complete -o default -F _{name} {name}
)";

/// The commands that complete a value which the option table describes as `value`.
std::string value_completion(std::string_view value) {
  if (value == "FILE" || value == "PREFIX") return ":";
  if (value == "DIRECTORY") return "compopt +o default -o dirnames";
  std::string choices;
  for (const std::string_view choice : split(value, "|")) {
    if (choice == lower(choice)) choices += fmt::format("{} ", choice);
  }
  const std::string offer_choices =
      fmt::format(R"(mapfile -t COMPREPLY < <(compgen -W '{}' -- "$word"))", trimmed(choices));
  const bool allows_file = value.find("FILE") != std::string_view::npos;
  return allows_file ? offer_choices : "compopt +o default; " + offer_choices;
}

}  // namespace

std::string bash_completion(const Program& program) {
  std::string options;
  std::string cases;
  for (const Option& option : program.options) {
    options += fmt::format("--{} ", option.name);
    if (option.value.empty()) continue;
    cases += "    ";
    for (const char letter : option.letters) cases += fmt::format("-{} | ", letter);
    cases += fmt::format("--{}) {} ;;\n", option.name, value_completion(option.value));
  }
  return fmt::format(fmt::runtime(completion_script), fmt::arg("name", program.name),
                     fmt::arg("cases", cases), fmt::arg("options", trimmed(options)));
}

}  // namespace datastage
