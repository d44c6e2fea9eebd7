#include "site_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "datastage/sys/error.hpp"
#include "datastage/sys/process.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Sources the file less its CRs. Whatever it prints goes to stderr, and so do bash's own complaints.
/// The "=" keeps an empty element from vanishing.
constexpr const char* print_lists = R"(local_rank=$2
if grep -q $'\r' "$1"; then source <(tr -d '\r' <"$1"); else source "$1"; fi >&2
printf '=%s\n' "${bind_cpu_cores[$local_rank]-}" "${bind_cpu_nodes[$local_rank]-}" "${bind_mem[$local_rank]-}")";

/// One local rank's elements of the arrays.
struct SiteLists {
  std::optional<IdSet> cpu_cores;
  std::optional<IdSet> cpu_nodes;
  std::optional<IdSet> mem;
};

/// "0-3,8". hwloc_bitmap_list_sscanf would not do for what people type: it reads "010" as 8, and takes "08"
/// and "3-1" for empty lists without an error.
std::optional<IdSet> parse_ids(std::string_view text) {
  constexpr std::uint64_t highest_id = 65535;
  IdSet ids;
  for (const std::string_view range : split(text, ",")) {
    const std::size_t dash = range.find('-');
    const auto first = parse_number(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last > highest_id) return std::nullopt;
    for (std::uint64_t id = *first; id <= *last; ++id) ids.insert(static_cast<int>(id));
  }
  if (ids.empty()) return std::nullopt;
  return ids;
}

SiteLists read_site_file(const std::string& path, int rank, const Machine& machine) {
  if (access(path.c_str(), R_OK) != 0) throw io_error(Exit::usage, "read", path);
  // An absolute path, or bash would search PATH for it.
  const Command bash{
      "bash", "-c", print_lists, "bindpcie", std::filesystem::absolute(path), std::to_string(rank)};
  const std::string output = run_command(bash, Capture::stdout_only).output;
  const auto lines = split(output, "\n");
  if (lines.size() != 3) {
    throw Error{Exit::usage,
                fmt::format("bash could not source {}: it exits or fails, as shown above", quote(path))};
  }
  const auto list = [&](std::size_t line, std::string_view array, const IdSet& all) -> std::optional<IdSet> {
    const std::string_view text = trimmed(lines[line].substr(1));
    if (text.empty()) return std::nullopt;
    if (lower(text) == "all") return all;
    if (auto ids = parse_ids(text)) return ids;
    throw Error{Exit::usage, fmt::format("{}[{}] in {} must be a list such as 0-3,8, not {}", array, rank,
                                         quote(path), quote(text))};
  };
  const IdSet all_nodes = machine.locality_of(machine.cpus()).numa;
  return {.cpu_cores = list(0, "bind_cpu_cores", machine.cpus()),
          .cpu_nodes = list(1, "bind_cpu_nodes", all_nodes),
          .mem = list(2, "bind_mem", all_nodes)};
}

Error no_list_for_rank(const std::string& path, int rank, std::string_view arrays) {
  return {Exit::usage, fmt::format("{} has no entry for local rank {} in {}", quote(path), rank, arrays)};
}

IdSet cpus_of_numa_nodes(const Machine& machine, const IdSet& numa) {
  IdSet cpus;
  for (const Core& core : machine.cores) {
    if (intersects(core.locality.numa, numa)) cpus.insert(core.cpus.begin(), core.cpus.end());
  }
  return cpus;
}

}  // namespace

IdSet site_cpus(const std::string& path, int rank, const Machine& machine) {
  const SiteLists lists = read_site_file(path, rank, machine);
  IdSet cpus;
  if (lists.cpu_cores) {
    cpus = intersection(*lists.cpu_cores, machine.cpus());
  } else if (lists.cpu_nodes) {
    cpus = cpus_of_numa_nodes(machine, *lists.cpu_nodes);
  } else {
    throw no_list_for_rank(path, rank, "bind_cpu_cores or bind_cpu_nodes");
  }
  if (cpus.empty()) {
    throw Error{Exit::usage, fmt::format("{} gives local rank {} none of the job's CPUs, which are {}",
                                         quote(path), rank, format_ids(machine.cpus()))};
  }
  return cpus;
}

IdSet site_memory(const std::string& path, int rank, const Machine& machine) {
  const SiteLists lists = read_site_file(path, rank, machine);
  if (!lists.mem) throw no_list_for_rank(path, rank, "bind_mem");
  return *lists.mem;
}

}  // namespace datastage
