#include "site_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Whatever the file prints goes to stderr. The "=" keeps an empty entry from vanishing.
constexpr const char* print_entries = R"(local_rank=$2; source "$1" >&2 </dev/null
printf '=%s\n' "${bind_cpu_cores[local_rank]-}" "${bind_cpu_nodes[local_rank]-}" "${bind_mem[local_rank]-}")";

std::string entries_from_bash(const std::string& path, int rank) {
  std::array<int, 2> ends{};
  if (access(path.c_str(), R_OK) != 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw io_error(Exit::usage, "read", path);
  }
  // An absolute path, or bash would search PATH for it.
  const std::string file = std::filesystem::absolute(path);
  const std::string number = std::to_string(rank);
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    execlp("bash", "bash", "-c", print_entries, "bindpcie", file.c_str(), number.c_str(), nullptr);
    _exit(127);
  }
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0; (got = read(ends[0], buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), got);
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return output;
}

}  // namespace

SiteEntries read_site_file(const std::string& path, int rank, const Machine& machine) {
  const std::string output = entries_from_bash(path, rank);
  const auto lines = split(output, "\n");
  if (lines.size() != 3) throw Error{Exit::usage, fmt::format("bash could not source {}", quote(path))};
  const auto entry = [&](std::size_t line, std::string_view array, const IdSet& all) -> std::optional<IdSet> {
    const std::string_view text = trimmed(lines[line].substr(1));
    if (text.empty()) return std::nullopt;
    if (lower(text) == "all") return all;
    if (auto ids = parse_ids(text)) return ids;
    throw Error{Exit::usage, fmt::format("{}[{}] in {} must be a list such as 0-3,8, not {}", array, rank,
                                         quote(path), quote(text))};
  };
  const IdSet nodes = machine.place_of(machine.cpus()).numa;
  return {entry(0, "bind_cpu_cores", machine.cpus()), entry(1, "bind_cpu_nodes", nodes),
          entry(2, "bind_mem", nodes)};
}

}  // namespace datastage
