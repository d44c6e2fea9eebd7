#include "datastage/relocate/clues.hpp"

#include <nlohmann/json.hpp>

#include "datastage/relocate/conda_lists.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// All clues but the lists lie this close to the start of their files.
constexpr std::uint64_t clue_bytes = 64_KiB;

enum class ClueFile : std::uint8_t {
  none,
  conda_meta,
  conda_unpack,
  activate,
  script,
  pkg_config,
  venv_config,
  direct_url,
  egg_link,
  path_file
};

ClueFile clue_file_at(const Environment& environment, const PathInEnvironment& place) {
  const std::string_view path = place.path;
  if (environment.type == Environment::Type::conda) {
    if (parent_of(path) == "/conda-meta" && path.ends_with(".json")) return ClueFile::conda_meta;
    if (path == "/bin/conda-unpack") return ClueFile::conda_unpack;
    if (parent_of(path) == "/lib/pkgconfig") return ClueFile::pkg_config;
  } else {
    if (path == "/bin/activate") return ClueFile::activate;
    if (path == "/pyvenv.cfg") return ClueFile::venv_config;
  }
  if (place.is_in_bin()) return ClueFile::script;
  const std::string_view installed = place.in_site_packages();
  const auto depth = std::ranges::count(installed, '/');
  if (depth == 1 && installed.ends_with(".dist-info/direct_url.json")) return ClueFile::direct_url;
  if (depth == 0 && installed.ends_with(".egg-link")) return ClueFile::egg_link;
  return depth == 0 && installed.ends_with(".pth") ? ClueFile::path_file : ClueFile::none;
}

/// The first word of a shell's command line, without the quotes around it.
std::string_view first_shell_word(std::string_view text) {
  if (!text.starts_with('"') && !text.starts_with('\'')) return text.substr(0, text.find_first_of(" \t;"));
  return text.substr(1, text.find(text[0], 1) - 1);
}

/// What follows "NAME=" or "NAME = " in each of the lines that start so.
std::vector<std::string_view> values_of_setting(std::string_view text, std::string_view name) {
  std::vector<std::string_view> values;
  for (const std::string_view line : split(text, "\r\n")) {
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos) continue;
    std::string_view key = trimmed(line.substr(0, equals));
    if (key.starts_with("export ")) key = trimmed(key.substr(key.find(' ')));
    if (key == name) values.push_back(trimmed(line.substr(equals + 1)));
  }
  return values;
}

/// That of the first line, or of the second where that has a shell start Python.
std::string_view python_of_script(std::string_view text) {
  constexpr std::string_view exec = "'''exec' ";
  if (!text.starts_with("#!")) return {};
  const std::vector<std::string_view> lines = split(text, "\r\n");
  const bool uses_shell = lines.size() > 1 && lines[1].starts_with(exec);
  const std::string_view program =
      first_shell_word(trimmed(uses_shell ? lines[1].substr(exec.size()) : lines[0].substr(2)));
  return name_of(program).starts_with("python") ? program : "";
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto code = text[at] == '%' ? parse_number(text.substr(at + 1, 2), 16) : std::nullopt;
    decoded += code ? static_cast<char>(*code) : text[at];
    if (code) at += 2;
  }
  return decoded;
}

/// From the file of PEP 610. "" unless the install is editable.
std::string editable_project(std::string_view json) {
  constexpr std::string_view scheme = "file://";
  const auto origin = nlohmann::json::parse(json, nullptr, false);
  const nlohmann::json::json_pointer editable{"/dir_info/editable"};
  if (!origin.is_object() || !origin.contains(editable) || origin[editable] != true) return {};
  const std::string url =
      origin.contains("url") && origin["url"].is_string() ? origin["url"].get<std::string>() : "";
  return url.starts_with(scheme) ? percent_decoded(url.substr(scheme.size())) : "";
}

std::vector<Clue> clues_in_list(const Environment& environment, const std::string& file, Clue::Type type,
                                const std::optional<std::vector<ListedFile>>& list) {
  if (!list) return {{Clue::Type::unreadable_list, file}};
  std::vector<Clue> clues;
  for (const ListedFile& listed : *list)
    clues.push_back({type, joined(environment.root, listed.path), listed.placeholder, listed.format});
  return clues;
}

}  // namespace

bool may_hold_clues(const Environment& environment, const PathInEnvironment& place) {
  return clue_file_at(environment, place) != ClueFile::none;
}

std::vector<Clue> clues_in_file(const Environment& environment, const PathInEnvironment& place,
                                const Content& content) {
  const std::string file = environment.root + std::string{place.path};
  std::vector<Clue> clues;
  const auto add_if_absolute = [&](Clue::Type type, std::string_view path) {
    if (path.starts_with('/')) clues.push_back({type, file, std::string{without_final_slashes(path)}});
  };
  const std::string text = content.read(0, clue_bytes);
  switch (clue_file_at(environment, place)) {
    case ClueFile::none: break;
    case ClueFile::conda_meta:
      return clues_in_list(environment, file, Clue::Type::installed, parse_conda_meta(content.read_all()));
    case ClueFile::conda_unpack:
      return clues_in_list(environment, file, Clue::Type::packed, parse_conda_unpack(content.read_all()));
    case ClueFile::activate:
      for (const auto value : values_of_setting(text, "VIRTUAL_ENV"))
        add_if_absolute(Clue::Type::activation, first_shell_word(value));
      break;
    case ClueFile::script: add_if_absolute(Clue::Type::interpreter, python_of_script(text)); break;
    case ClueFile::pkg_config:
      for (const auto value : values_of_setting(text, "prefix"))
        add_if_absolute(Clue::Type::build_prefix, value);
      break;
    case ClueFile::venv_config:
      for (const auto value : values_of_setting(text, "home")) add_if_absolute(Clue::Type::home, value);
      break;
    case ClueFile::direct_url: add_if_absolute(Clue::Type::editable, editable_project(text)); break;
    case ClueFile::egg_link:
      add_if_absolute(Clue::Type::editable, trimmed(text.substr(0, text.find('\n'))));
      break;
    case ClueFile::path_file:
      for (const auto line : split(text, "\r\n")) add_if_absolute(Clue::Type::import_path, trimmed(line));
      break;
  }
  return clues;
}

}  // namespace datastage
