#include "datastage/walk/link_text.hpp"

#include <elf.h>

#include <array>
#include <filesystem>

namespace datastage {
namespace {

/// Every node has its own, with the same content.
constexpr std::array system_directories{"/bin",       "/etc",         "/lib",      "/lib32",
                                        "/lib64",     "/proc",        "/sbin",     "/sys",
                                        "/usr/bin",   "/usr/include", "/usr/lib",  "/usr/lib32",
                                        "/usr/lib64", "/usr/libexec", "/usr/sbin", "/usr/share"};

bool is_in_the_system(std::string_view path) {
  return std::ranges::any_of(system_directories,
                             [&](const char* root) { return below(root, path).has_value(); });
}

/// A program may look for its libraries beside its real path, so a copy of it alone might not start.
bool is_program(Source& source, const Resolved& target) {
  if (!target.status || target.status->kind != Kind::file || (target.status->mode & S_IXUSR) == 0) {
    return false;
  }
  std::array<char, SELFMAG> magic{};
  const auto count =
      source.open(target.path, Caching::buffered)->read(std::as_writable_bytes(std::span{magic}), 0);
  return std::string_view{magic.data(), count} == ELFMAG;
}

std::string relative_text(const std::string& staged_directory, const std::string& staged_target) {
  return std::filesystem::path{"/root" + staged_target}.lexically_relative("/root" + staged_directory);
}

/// Whether every component of `text` is staged and means the same in the copy.
bool works_as_written(const TreeMap& map, const WalkPath& directory, std::string_view text,
                      const Resolved& target) {
  if (text.starts_with('/')) return false;
  std::string staged = directory.staged;
  bool may_be_past_a_link = false;
  for (const std::string_view name : split(text, "/")) {
    if (name == "..") {
      if (staged.size() == directory.staged_root().size() || may_be_past_a_link) return false;
      staged.resize(parent_of(staged).size());
    } else if (name != ".") {
      staged = joined(staged, name);
      may_be_past_a_link = target.links_crossed > 0;
      if (target.status && !map.reaches(*directory.operand, staged, true)) return false;
    }
  }
  return true;
}

/// The entry that `text` names, which may be a further link.
Resolved direct_target(Source& source, const std::string& directory, const std::string& text,
                       const Resolved& target) {
  const std::string_view name = name_of(text);
  if (target.links_crossed == 0 || !is_proper_name(name)) return target;
  const Resolved parent = resolve(source, directory, text.substr(0, text.size() - name.size()));
  return {joined(parent.path, name), target.status};
}

}  // namespace

bool is_root_tree(Source& source, const std::string& directory) {
  return std::ranges::all_of(std::array{"etc", "usr"}, [&](const char* name) {
    const auto status = source.status_if_present(joined(directory, name));
    return status && status->kind == Kind::directory;
  });
}

std::optional<std::string> text_to_keep(Source& source, const TreeMap& map, const WalkPath& directory,
                                        const std::string& text, const Resolved& target) {
  if (target.stops_midway || works_as_written(map, directory, text, target)) return text;

  // A link to a link still names that link, as "libz.so -> /lib/libz.so.1" should.
  const Resolved named = direct_target(source, directory.real_path(), text, target);
  for (const Resolved& candidate : {named, target}) {
    const auto staged = map.staged_path(directory, candidate);
    if (staged) return relative_text(directory.staged, *staged);
  }
  if (!target.status) return text;
  if (!source.is_mounted()) return std::nullopt;
  const bool must_stay_outside =
      is_in_the_system(named.path) || is_in_the_system(target.path) || is_program(source, target);
  if (!must_stay_outside) return std::nullopt;
  return text.starts_with('/') ? text : named.path;
}

}  // namespace datastage
