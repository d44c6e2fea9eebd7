#include "datastage/rules/mode_change.hpp"

#include <regex>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Multiplies three bits of rights into all three classes.
constexpr unsigned in_every_class = S_IXUSR | S_IXGRP | S_IXOTH;

unsigned bits_of_class(char letter) {
  switch (letter) {
    case 'u': return S_ISUID | S_IRWXU;
    case 'g': return S_ISGID | S_IRWXG;
    case 'o': return S_ISVTX | S_IRWXO;
    default: return ALLPERMS;
  }
}

unsigned bits_of_right(char letter, unsigned mode, Kind kind) {
  switch (letter) {
    case 'r': return S_IROTH * in_every_class;
    case 'w': return S_IWOTH * in_every_class;
    case 'x': return in_every_class;
    case 'X': return kind == Kind::directory || (mode & in_every_class) != 0 ? in_every_class : 0;
    case 's': return S_ISUID | S_ISGID;
    case 't': return S_ISVTX;
    case 'u': return (mode >> 6U & S_IRWXO) * in_every_class;
    case 'g': return (mode >> 3U & S_IRWXO) * in_every_class;
    default: return (mode & S_IRWXO) * in_every_class;
  }
}

}  // namespace

std::optional<ModeChange> ModeChange::parse(std::string_view text, mode_t umask) {
  ModeChange change;
  if (const auto number = parse_number(text, 8); number && *number <= ALLPERMS) {
    change.octal_ = static_cast<std::uint16_t>(*number);
    return change;
  }
  const std::regex grammar{"[ugoa]*([-+=]([ugo]|[rwxXst]*))+"};
  for (const std::string_view typed : split(text, ",")) {
    const std::string clause{trimmed(typed)};
    if (!std::regex_match(clause, grammar)) return std::nullopt;
    constexpr const char* operations = "-+=";
    std::size_t at = clause.find_first_of(operations);
    unsigned classes = 0;
    for (const char letter : clause.substr(0, at)) classes |= bits_of_class(letter);
    const unsigned allowed = classes != 0 ? classes : ALLPERMS & ~umask;
    while (at != std::string::npos) {
      const std::size_t next = clause.find_first_of(operations, at + 1);
      change.steps_.push_back(
          {classes != 0 ? classes : ALLPERMS, allowed, clause[at], clause.substr(at + 1, next - at - 1)});
      at = next;
    }
  }
  return change.steps_.empty() ? std::nullopt : std::optional{change};
}

std::uint16_t ModeChange::apply(std::uint16_t mode, Kind kind) const {
  unsigned result = octal_.value_or(mode);
  for (const Step& step : steps_) {
    unsigned bits = 0;
    for (const char letter : step.rights) bits |= bits_of_right(letter, result, kind) & step.allowed;
    const unsigned spared = kind == Kind::directory ? S_ISUID | S_ISGID : 0;
    if (step.operation == '=') result &= ~step.classes | spared;
    result = step.operation == '-' ? result & ~bits : result | bits;
  }
  return static_cast<std::uint16_t>(result);
}

}  // namespace datastage
