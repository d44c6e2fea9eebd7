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
/// The "=" keeps an empty entry from vanishing.
constexpr const char* print_entries = R"(local_rank=$2
if grep -q $'\r' "$1"; then source <(tr -d '\r' <"$1"); else source "$1"; fi >&2
printf '=%s\n' "${bind_cpu_cores[$local_rank]-}" "${bind_cpu_nodes[$local_rank]-}" "${bind_mem[$local_rank]-}")";

}  // namespace

SiteEntries read_site_file(const std::string& path, int rank, const Machine& machine) {
  if (access(path.c_str(), R_OK) != 0) throw io_error(Exit::usage, "read", path);
  // An absolute path, or bash would search PATH for it.
  const Command bash{
      "bash", "-c", print_entries, "bindpcie", std::filesystem::absolute(path), std::to_string(rank)};
  const std::string output = run_command(bash, Capture::stdout_only).output;
  const auto lines = split(output, "\n");
  if (lines.size() != 3) {
    throw Error{Exit::usage,
                fmt::format("bash could not source {}: it exits or fails, as shown above", quote(path))};
  }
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
