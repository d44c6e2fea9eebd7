#include "datastage/relocate/substitution.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "datastage/relocate/rpath.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Linux before 5.1 cuts a script's first line here.
constexpr std::size_t longest_portable_shebang = 127;
constexpr std::size_t longest_shebang = 255;
/// conda has never used a shorter one.
constexpr std::size_t shortest_placeholder_bytes = 32;
/// A program has a NUL within this many bytes.
constexpr std::uint64_t first_piece_bytes = 4_KiB;
constexpr std::uint64_t further_piece_bytes = 1_MiB;

struct PrefixMatch {
  std::size_t at = 0;
  const PrefixChange* change = nullptr;

  [[nodiscard]] std::size_t end() const { return at + change->from.size(); }
};

bool is_name_byte(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return std::isalnum(value) != 0 || value >= 0x80 ||
         std::string_view{"._-+"}.find(byte) != std::string::npos;
}

/// "/env" starts a path in "-L/env" and in "${HOME:-/env}", but not in "/bin/env" or "$ROOT/env". A prefix of
/// several names hardly follows any other word by chance, as in a manual's "\fI/opt/env".
bool starts_path(std::string_view text, const PrefixMatch& match) {
  std::size_t word = match.at;
  while (word > 0 && is_name_byte(text[word - 1])) --word;
  if (word == match.at || text[word] == '-') return true;
  const bool continues_path = word > 0 && (text[word - 1] == '/' || text[word - 1] == '$');
  return !continues_path && !parent_of(match.change->from).empty();
}

/// In order, and without overlap. In a binary file, any byte may come before a path.
std::vector<PrefixMatch> find_prefixes(std::string_view text, const std::vector<PrefixChange>& changes,
                                       bool is_text) {
  std::vector<PrefixMatch> found;
  for (const PrefixChange& change : changes) {
    for (std::size_t start = 0; !change.from.empty();) {
      const void* hit =
          memmem(text.data() + start, text.size() - start, change.from.data(), change.from.size());
      if (hit == nullptr) break;
      const PrefixMatch match{static_cast<std::size_t>(static_cast<const char*>(hit) - text.data()), &change};
      const bool ends_name = match.end() == text.size() || !is_name_byte(text[match.end()]);
      if (change.is_placeholder || (ends_name && (!is_text || starts_path(text, match))))
        found.push_back(match);
      start = match.end();
    }
  }
  std::ranges::stable_sort(found, [](const PrefixMatch& left, const PrefixMatch& right) {
    return left.at != right.at ? left.at < right.at : left.end() > right.end();
  });
  std::vector<PrefixMatch> kept;
  for (const PrefixMatch& match : found) {
    if (kept.empty() || kept.back().end() <= match.at) kept.push_back(match);
  }
  std::erase_if(kept, [](const PrefixMatch& match) { return match.change->from == match.change->to; });
  return kept;
}

/// The part of `text` from `begin` to `end`, which holds all of `matches`, after the changes.
std::string with_matches_changed(std::string_view text, std::size_t begin, std::size_t end,
                                 std::span<const PrefixMatch> matches) {
  std::string result;
  for (const PrefixMatch& match : matches) {
    result.append(text.substr(begin, match.at - begin)).append(match.change->to);
    begin = match.end();
  }
  return result.append(text.substr(begin, end - begin));
}

/// Cuts the content into pieces that end after a `separator`, and visits each with its offset until `visit`
/// returns false.
void for_each_piece(const Content& content, char separator,
                    const std::function<bool(std::string_view, std::uint64_t)>& visit) {
  std::string unvisited;
  for (std::uint64_t offset = 0; offset < content.size;) {
    const std::uint64_t count = offset == 0 ? first_piece_bytes : further_piece_bytes;
    const std::string part = content.read(offset + unvisited.size(), count);
    const bool is_last = part.size() < count;
    const std::size_t last_separator = part.rfind(separator);
    unvisited += part;
    if (!is_last && last_separator == std::string::npos) continue;
    const std::size_t size = unvisited.size() - (is_last ? 0 : part.size() - last_separator - 1);
    if (!visit(std::string_view{unvisited}.substr(0, size), offset) || is_last) return;
    unvisited.erase(0, size);
    offset += size;
  }
}

bool has_nul(const Content& content) {
  for (std::uint64_t offset = 0, count = first_piece_bytes; offset < content.size;
       offset += std::exchange(count, further_piece_bytes)) {
    if (content.read(offset, count).find('\0') != std::string::npos) return true;
  }
  return false;
}

bool has_nuls_at(const Content& content, std::uint64_t offset, std::size_t count) {
  return content.read(offset, count) == std::string(count, '\0');
}

/// Whether conda has padded the C string that ends at `end`. If not, a short prefix stands in it by chance.
bool is_padded(const Content& content, std::uint64_t end, const PrefixChange& change,
               std::size_t placeholder_bytes) {
  const std::size_t least = std::min(placeholder_bytes, shortest_placeholder_bytes);
  return change.is_placeholder || change.from.size() >= least ||
         has_nuls_at(content, end, least - change.from.size() + 1);
}

/// The edit for the C string that holds `matches`, from the first of them on. It makes the string longer only
/// into the NULs that conda has padded it with. `piece` lies at `offset`.
std::optional<Edit> edit_c_string(const Content& content, std::string_view piece, std::uint64_t offset,
                                  std::span<const PrefixMatch> matches, std::size_t placeholder_bytes) {
  const std::size_t begin = matches.front().at;
  const std::size_t end = piece.find('\0', begin);
  Edit edit{offset + begin, std::string{piece.substr(begin, end - begin)},
            with_matches_changed(piece, begin, end, matches)};
  if (edit.after.size() > edit.before.size()) {
    const auto fits = [&](const PrefixMatch& match) {
      const PrefixChange& change = *match.change;
      return change.to.size() <= (change.is_placeholder ? change.from.size() : placeholder_bytes);
    };
    const std::size_t nuls = edit.after.size() - edit.before.size() + 1;
    if (!std::ranges::all_of(matches, fits) || !has_nuls_at(content, offset + end, nuls)) return std::nullopt;
  }
  const std::size_t size = std::max(edit.before.size(), edit.after.size());
  edit.before.resize(size, '\0');
  edit.after.resize(size, '\0');
  return edit;
}

Substituted substitute_in_binary(const Content& content, const Substitution& substitution) {
  Substituted result;
  for_each_piece(content, '\0', [&](std::string_view piece, std::uint64_t offset) {
    const std::vector<PrefixMatch> matches = find_prefixes(piece, substitution.changes, false);
    for (std::span rest{matches}; !rest.empty();) {
      const std::size_t end = piece.find('\0', rest.front().at);
      if (end == std::string::npos) break;
      const std::size_t count = std::ranges::lower_bound(rest, end, {}, &PrefixMatch::at) - rest.begin();
      const auto in_string = rest.first(count);
      rest = rest.subspan(count);
      const PrefixChange* change = in_string.front().change;
      if (!is_padded(content, offset + end, *change, substitution.placeholder_bytes)) continue;
      auto edit = edit_c_string(content, piece, offset, in_string, substitution.placeholder_bytes);
      if (!edit) {
        result = {.too_long = change};
        return false;
      }
      result.edits.push_back(std::move(*edit));
    }
    return true;
  });
  return result;
}

bool needs_shell_quotes(std::string_view path) {
  return path.find_first_of(" &;|<>()[]{}*?#") != std::string::npos;
}

bool is_shell_script(std::string_view name, std::string_view first_line) {
  const bool is_activation =
      name.starts_with("activate") && !name.ends_with(".py") && !name.ends_with(".bat");
  return is_activation || name.ends_with(".sh") ||
         (first_line.starts_with("#!") && first_line.ends_with("sh"));
}

/// Whether a quote that was opened on the same line is still open at `at`.
bool is_in_shell_quotes(std::string_view text, std::size_t at) {
  const std::string_view before = text.substr(0, at);
  char open = '\0';
  for (const char byte : before.substr(before.rfind('\n') + 1)) {
    if (byte == open) {
      open = '\0';
    } else if (open == '\0' && (byte == '"' || byte == '\'')) {
      open = byte;
    }
  }
  return open != '\0';
}

/// If the kernel could not run the first line with its new interpreter, an edit that replaces the whole line.
std::optional<Edit> edit_shebang(std::string_view line, const std::vector<PrefixChange>& changes) {
  const std::vector<PrefixMatch> matches = find_prefixes(line, changes, true);
  if (!line.starts_with("#!") || matches.empty() || matches[0].at != line.find_first_not_of(' ', 2))
    return std::nullopt;
  const PrefixChange& change = *matches[0].change;
  // With a placeholder, the result is to be that of conda-unpack wherever that works.
  const std::size_t longest = change.is_placeholder ? longest_shebang : longest_portable_shebang;
  const bool is_short = with_matches_changed(line, 0, line.size(), matches).size() <= longest;
  if (is_short && change.to.find(' ') == std::string::npos) return std::nullopt;

  const std::size_t end = std::min(line.find_first_of(" \t\r", matches[0].end()), line.size());
  const std::string interpreter = with_matches_changed(line, matches[0].at, end, {matches.data(), 1});
  const std::string arguments = with_new_prefixes(line.substr(end), changes);
  if (!name_of(interpreter).starts_with("python"))
    return Edit{0, std::string{line}, fmt::format("#!/usr/bin/env {}{}", name_of(interpreter), arguments)};
  // The shell runs the second line, which Python takes for the start of a string.
  return Edit{0, std::string{line},
              fmt::format("#!/bin/sh\n'''exec' \"{}\"{} \"$0\" \"$@\"\n' '''", interpreter, arguments)};
}

Edits substitute_in_text(const Content& content, std::string_view name,
                         const std::vector<PrefixChange>& changes) {
  Edits edits;
  bool is_shell = false;
  for_each_piece(content, '\n', [&](std::string_view piece, std::uint64_t offset) {
    if (offset == 0) {
      const std::string_view first_line = piece.substr(0, piece.find('\n'));
      is_shell = is_shell_script(name, first_line);
      if (auto edit = edit_shebang(first_line, changes)) edits.push_back(std::move(*edit));
    }
    for (const PrefixMatch& match : find_prefixes(piece, changes, true)) {
      if (!edits.empty() && offset + match.at < edits.back().offset + edits.back().before.size()) continue;
      const std::string& to = match.change->to;
      const bool lacks_quotes = is_shell && needs_shell_quotes(to) && !is_in_shell_quotes(piece, match.at) &&
                                (offset > 0 || match.at > piece.find('\n') || !piece.starts_with("#!"));
      edits.push_back({offset + match.at, match.change->from, lacks_quotes ? '"' + to + '"' : to});
    }
    return true;
  });
  return edits;
}

}  // namespace

Substituted substitute(const Content& content, std::string_view path, const Substitution& substitution) {
  const Format format = substitution.format;
  if (format == Format::text || (format != Format::binary && !has_nul(content)))
    return {substitute_in_text(content, name_of(path), substitution.changes)};
  if (format == Format::text_or_other) return relocate_rpath(content, parent_of(path), substitution.changes);
  return substitute_in_binary(content, substitution);
}

std::string with_new_prefixes(std::string_view text, const std::vector<PrefixChange>& changes) {
  return with_matches_changed(text, 0, text.size(), find_prefixes(text, changes, true));
}

bool can_be_prefix(std::string_view path) {
  return escaped(path) == path && path.find_first_of("\"'`$:") == std::string::npos;
}

}  // namespace datastage
