#include "datastage/cache/processes.hpp"

#include <fmt/core.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "datastage/sys/path.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::vector<std::string> other_process_ids() {
  std::vector<std::string> ids = File{"/proc", O_PATH | O_DIRECTORY, Exit::usage}.names();
  const std::string own = std::to_string(getpid());
  std::erase_if(ids, [&](const std::string& name) { return !parse_number(name) || name == own; });
  return ids;
}

std::string describe_process(std::string_view id) {
  const std::string command = read_attribute(fmt::format("/proc/{}/comm", id));
  return command.empty() ? fmt::format("process {}", id)
                         : fmt::format("process {} ({})", id, escaped(command));
}

/// In a container, the same path can lead to another file. So both of these also compare the inodes.
std::vector<std::string> files_opened_by(const std::string& id, const std::string& directory) {
  std::vector<std::string> paths;
  const File anywhere = File::working_directory(Exit::usage);
  const File descriptors{fmt::format("/proc/{}/fd", id), O_PATH | O_DIRECTORY, Exit::usage};
  descriptors.list([&](std::string_view name) {
    try {
      std::string path = descriptors.read_link(std::string{name});
      if (!below(directory, path)) return;
      const auto opened = descriptors.target_of(std::string{name});
      const auto here = anywhere.target_of(path);
      if (opened && here && here->kind == Kind::file && here->is_same_file(*opened)) paths.push_back(path);
    } catch (const Error&) {
      // It has been closed meanwhile.
    }
  });
  return paths;
}

std::vector<std::string> files_mapped_by(const std::string& id, const std::string& directory) {
  constexpr std::size_t inode_column = 4;
  std::vector<std::string> paths;
  const std::string maps = try_read(fmt::format("/proc/{}/maps", id)).value_or("");
  for (const std::string_view line : split(maps, "\n")) {
    const std::string path{line.substr(std::min(line.find('/'), line.size()))};
    if (path.empty() || !below(directory, path) || (!paths.empty() && paths.back() == path)) continue;
    const auto here = File::working_directory(Exit::usage).target_of(path);
    if (here && here->inode == parse_number(split(line, " ").at(inode_column))) paths.push_back(path);
  }
  return paths;
}

}  // namespace

std::map<std::string, std::string> find_open_files(const std::string& directory) {
  std::map<std::string, std::string> users;
  for (const std::string& id : other_process_ids()) {
    try {
      for (const auto& paths : {files_opened_by(id, directory), files_mapped_by(id, directory)}) {
        for (const std::string& path : paths) users.emplace(path, describe_process(id));
      }
    } catch (const Error&) {
      // The process has ended, or is another user's.
    }
  }
  return users;
}

// A line reads "1: FLOCK  ADVISORY  READ 4711 fe:00:131090 0 EOF".
std::optional<std::string> find_flock_owner(const Status& file) {
  const std::string place =
      fmt::format("{:02x}:{:02x}:{}", major(file.device), minor(file.device), file.inode);
  const std::string locks = try_read("/proc/locks").value_or("");
  for (const std::string_view line : split(locks, "\n")) {
    const auto words = split(line, " ");
    if (words.size() > 5 && words[1] == "FLOCK" && words[5] == place) return describe_process(words[4]);
  }
  return std::nullopt;
}

bool has_process_with(const std::string& setting) {
  return std::ranges::any_of(other_process_ids(), [&](const std::string& id) {
    const std::string variables = try_read(fmt::format("/proc/{}/environ", id)).value_or("");
    return std::ranges::count(split(variables, nul), setting) > 0;
  });
}

}  // namespace datastage
