#include "datastage/cli/datastage_options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/cli/source_options.hpp"
#include "datastage/schedule/sizing.hpp"
#include "datastage/source/connect.hpp"
#include "datastage/source/daos/uri.hpp"

namespace datastage {
namespace {

Error usage_error(std::string_view what) { return mistake_in(datastage_program(), what); }

void check_destination(const std::string& destination) {
  if (destination.empty()) throw usage_error("DEST is empty");
  if (!locate(destination).prefix.empty()) {
    throw usage_error(fmt::format("DEST must be a path on each node, not {}", quote(destination)));
  }
}

void take_operands(const Arguments& arguments, Options& options) {
  std::vector<std::string> operands = arguments.operands();
  const auto directories = arguments.all("target-directory");
  if (directories.size() > 1) throw usage_error("-t was given more than once");
  if (!directories.empty() && arguments.has("no-target-directory")) {
    throw usage_error("-t and -T exclude each other");
  }
  if (operands.empty() && (directories.empty() || !options.source.files_from)) {
    throw usage_error("SOURCE is missing");
  }

  if (directories.empty()) {
    options.form = arguments.has("no-target-directory") ? Form::exact : Form::guess;
    options.destination = std::move(operands.back());
    operands.pop_back();
  } else {
    options.form = Form::directory;
    options.destination = directories.front();
  }
  if (operands.empty() && !options.source.files_from) {
    throw usage_error(fmt::format("DEST is missing after {}", quote(options.destination)));
  }
  if (options.form == Form::exact && operands.size() != 1) {
    throw usage_error(fmt::format("-T takes one SOURCE and one DEST, but there are {} before {}",
                                  operands.size(), quote(options.destination)));
  }
  check_destination(options.destination);
  if (const auto hint = misread_path(options.destination)) {
    throw Error{Exit::usage,
                fmt::format("refusing to create {}: {}. To mean that very name, write {}",
                            quote(options.destination), *hint, quote("./" + options.destination))};
  }
  if (options.from && !operands.empty() && is_daos_uri(operands.front())) {
    throw usage_error(fmt::format("--from takes a path on that node, not {}", quote(operands.front())));
  }
  if (operands.empty()) options.form = Form::directory;
  options.source.operands = std::move(operands);
}

std::optional<ModeChange> chmod_mode(const Arguments& arguments) {
  const auto typed = arguments.text("chmod");
  if (!typed) return std::nullopt;
  const mode_t mask = umask(0);
  umask(mask);
  auto mode = ModeChange::parse(*typed, mask);
  if (!mode) throw arguments.invalid("chmod", "an octal mode such as 750, or a change such as u+w or go=rX");
  return mode;
}

Removal chosen_removal(const Arguments& arguments) {
  if (arguments.has("delete") && arguments.has("keep")) {
    throw usage_error("--delete and --keep exclude each other");
  }
  if (arguments.has("delete")) return Removal::all;
  return arguments.has("keep") ? Removal::none : Removal::by_rule;
}

Action chosen_action(const Arguments& arguments) {
  Action chosen = Action::stage;
  for (const Action action : {Action::remove, Action::status, Action::dry_run, Action::verify,
                              Action::network_only, Action::check_binding}) {
    if (!arguments.has(name_of(action))) continue;
    if (chosen == Action::remove && action == Action::dry_run) continue;
    if (chosen != Action::stage) {
      throw usage_error(fmt::format("--{} and --{} exclude each other", name_of(chosen), name_of(action)));
    }
    chosen = action;
  }
  return chosen;
}

std::optional<MinNodes> chosen_min_nodes(const Arguments& arguments) {
  const auto typed = arguments.text("min-nodes");
  if (!typed) return std::nullopt;
  std::string_view text = trimmed(*typed);
  const bool is_percent = text.ends_with('%');
  if (is_percent) text.remove_suffix(1);
  const double amount =
      is_percent ? parse_decimal(text).value_or(0) : static_cast<double>(parse_number(text).value_or(0));
  if (amount <= 0 || amount > (is_percent ? 100 : INT32_MAX)) {
    throw arguments.invalid("min-nodes", "a number of nodes such as 60, or a percentage such as 95%");
  }
  return MinNodes{amount, is_percent};
}

std::optional<SplitOptions> chosen_split(const Arguments& arguments) {
  if (!arguments.has("split")) {
    for (const char* name : {"copies", "common", "seed"}) {
      if (arguments.has(name)) throw usage_error(fmt::format("--{} needs --split", name));
    }
    return std::nullopt;
  }
  SplitOptions split{.copies = static_cast<int>(arguments.number("copies", 1, INT32_MAX).value_or(1)),
                     .common_globs = arguments.all("common"),
                     .seed = arguments.number("seed", 0, UINT64_MAX).value_or(0)};
  for (const std::string& glob : split.common_globs) check_glob("common", glob);
  return split;
}

void choose_unpacking(const Arguments& arguments, SourceOptions& source) {
  source.unpack = arguments.has("unpack");
  if (!source.unpack && arguments.has("strip-components"))
    throw usage_error("--strip-components needs --unpack");
  source.strip_components =
      static_cast<std::uint32_t>(arguments.number("strip-components", 0, UINT32_MAX).value_or(0));
}

void refuse_what_needs_a_source(const Arguments& arguments) {
  if (!arguments.operands().empty())
    throw usage_error("--check-binding and --network-only take no SOURCE or DEST");
  for (const char* name :
       {"min-nodes", "good-nodes", "bad-nodes", "from", "split", "unpack", "relocate", "evict", "no-hold"}) {
    if (!arguments.has(name)) continue;
    throw usage_error(
        fmt::format("--check-binding and --network-only make no copies, so they take no --{}", name));
  }
}

/// For --status and --remove.
void take_path_of_copies(const Arguments& arguments, Options& options) {
  const std::string_view action = name_of(options.action);
  if (!arguments.operands().empty() || arguments.all(action).size() > 1) {
    throw usage_error(fmt::format("--{} takes one path, and no SOURCE", action));
  }
  for (const char* name : {"target-directory", "exclude", "files-from", "delete", "keep", "chmod", "from",
                           "split", "unpack", "relocate", "evict", "no-hold", "min-nodes", "good-nodes"}) {
    if (arguments.has(name))
      throw usage_error(fmt::format("--{} makes no copy, so it takes no --{}", action, name));
  }
  options.destination = arguments.text(action).value_or("");
  check_destination(options.destination);
  if (const auto hint = misread_path(options.destination)) {
    throw Error{Exit::usage, fmt::format("there is no {}: {}", quote(options.destination), *hint)};
  }
  options.is_dry_removal = arguments.has("dry-run");
  if (options.action == Action::status) options.status_report = std::exchange(options.report, std::nullopt);
}

/// Enough to keep a rank's event queue busy. Further threads only take CPU time from its polling thread.
constexpr std::size_t default_daos_threads = 16;

Job::Settings job_settings(const Arguments& arguments) {
  Job::Settings settings{.threads = arguments.number("num-threads", 1, 1024),
                         .quiet = arguments.has("quiet")};
  if (const auto typed = arguments.text("timeout")) {
    const double seconds = parse_decimal(*typed).value_or(0);
    if (seconds < 1 || seconds > 1e7) {
      throw arguments.invalid("timeout", "a number of seconds from 1 to 10000000");
    }
    settings.timeout = Seconds{seconds};
  }
  return settings;
}

}  // namespace

const Program& datastage_program() {
  static const Program program{
      .name = "datastage",
      .summary = "copy a dataset from shared storage to every node, reading each byte once",
      .usage = {"[OPTION]... [-T] SOURCE DEST", "[OPTION]... SOURCE... DIRECTORY",
                "[OPTION]... -t DIRECTORY SOURCE...", "--status DIRECTORY [OPTION]...",
                "--remove DEST [OPTION]...", "--check-binding [OPTION]...",
                "--network-only SIZE [OPTION]..."},
      .options = with_source_options(
          {{"recursive", "rR", "", "Copy directories and all that they hold."},
           {"target-directory", "t", "DIRECTORY",
            "Copy every SOURCE into DIRECTORY, which is created if need be."},
           {"no-target-directory", "T", "", "Make DEST itself the copy, even if it is a directory."}},
          {{"force", "f", "", "Copy files again even where they are up to date."},
           {"delete", "", "",
            "Remove all leftovers. If the new copy does not fit beside the old one, remove that first."},
           {"keep", "", "", "Remove no leftovers."},
           {"chmod", "", "MODE",
            "Change the mode of every staged file and directory as chmod does, such as 750 or g+rX."},
           {"dry-run", "", "",
            "Print SOURCE -> DEST (N bytes) for each file, say what would move and whether it fits, and "
            "change nothing."},
           {"verify", "", "", "Compare every node's copy with the source, and change nothing."},
           {"from", "", "HOST", "SOURCE is on that node alone. It may be the same path as DEST."},
           {"split", "", "",
            "Deal the files out among the nodes, instead of giving all to each. Files of one stem stay "
            "together."},
           {"copies", "", "K", "With --split: make K groups of nodes, each with one whole set (default 1)."},
           {"common", "", "GLOB", "With --split: give what GLOB matches to every node. May be repeated."},
           {"seed", "", "N", "With --split: choose another deal (default 0)."},
           {"unpack", "", "",
            "Each SOURCE is a tar or zip archive, and DEST is the directory that it unpacks into."},
           {"strip-components", "", "N", "With --unpack: drop the first N parts of each member's path."},
           {"relocate", "", "", "Make the Python environments in the copy work from where they now lie."},
           {"evict", "", "", "Where room is short, remove your least recently used copies beside DEST."},
           {"no-hold", "", "", "Under Slurm, do not protect the copy until the job ends."},
           {"status", "", "DIRECTORY", "List your copies in DIRECTORY, and the nodes that have them."},
           {"remove", "", "DEST",
            "Remove the copy DEST and its state from every node. Files that you have added or changed stay."},
           {"min-nodes", "", "N|N%",
            "Succeed if this many nodes end with a complete copy. A node whose disk fails, or whose disk or "
            "NIC would more than double the run, drops out."},
           {"good-nodes", "", "FILE", "Write the hosts that end with a complete copy, one a line."},
           {"bad-nodes", "", "FILE",
            "Write the hosts in whose place others would do better, also when the run fails."},
           {"buffer-size", "b", "SIZE", "Size of one read from the source (default 8M)."},
           {"num-threads", "n", "N", "I/O threads per rank (default 64, and 16 for a daos:// source)."},
           {"memory", "", "SIZE", "Most buffer memory per rank (default 512M)."},
           {"timeout", "", "SECONDS", "Longest time without progress (default 300)."},
           {"backend", "", "mpi|nccl|auto",
            "What carries the data: MPI (default), NCCL through GPUs, or NCCL if every node can."},
           {"gpu-params", "", "JSON", R"(What NCCL's GPUs must offer, such as '{"GPUMemoryMB": 40000}'.)"},
           {"bind", "", "auto|off",
            "Bind each rank to a NIC and to the CPUs and memory near it (default auto)."},
           {"nics", "", "LIST", "Use only these NICs, such as mlx5_0:1,mlx5_1:1 or eth2,eth3."},
           {"check-binding", "", "",
            "Check by the port counters that each rank's traffic takes its own NIC."},
           {"network-only", "", "SIZE", "Move SIZE of generated data to every node, with no file I/O."},
           {"report", "", "FILE", "Write a JSON record of the run, also when it fails."},
           {"quiet", "q", "",
            "Print no progress and no warnings. Errors, removals and the DONE line remain."},
           {"verbose", "v", "", "Print STAGE PATH bytes=N for each file that is copied."}}),
      .notes =
          "Start it with mpirun or srun, one rank per NIC on every node. Sizes read like 8M or 1.5G, in "
          "powers\n"
          "of 1024. After any failure, run the same command again; it keeps the work that is done.\n\n"
          "Beyond what --evict, --remove and --delete ask for, datastage removes only leftovers: entries\n"
          "that an earlier run wrote into this tree, that nobody has changed since, and that this run does\n"
          "not stage. Unless --delete or --keep is given:\n"
          "  - On one node, it keeps them and names them.\n"
          "  - On several nodes, it removes those that the same source has dropped. If that would be over "
          "half\n"
          "    of the files or bytes, it changes nothing and exits with 3.\n"
          "  - On several nodes, if they came from another source, it changes nothing and exits with 2.\n"
          "  - It keeps what was merged with SOURCE/. and what a filter leaves out.\n\n"
          "Exit status:\n"
          "  0  every node, or as many as --min-nodes asks for, holds a complete, checked copy\n"
          "  1  --verify or --check-binding found a difference\n"
          "  2  wrong usage or launch\n"
          "  3  the source cannot be read, or changed\n"
          "  4  a node's destination failed\n"
          "  5  stall, transport failure or damage in transit"};
  return program;
}

Options datastage_options(const Arguments& arguments) {
  Options options{.source = source_options(arguments),
                  .force = arguments.has("force"),
                  .verbose = arguments.has("verbose"),
                  .removal = chosen_removal(arguments),
                  .mode = chmod_mode(arguments),
                  .typed_mode = arguments.text("chmod").value_or(""),
                  .job = job_settings(arguments),
                  .bind = {arguments.choice("bind") != "off", arguments.text("nics")}};
  options.backend = backend_request(arguments.choice("backend"), arguments.text("gpu-params"));
  options.bind.uses_gpu = options.backend.backend != Backend::mpi;
  options.source.recursive = arguments.has("recursive");
  options.read_bytes = arguments.size("buffer-size", 1, most_read_bytes).value_or(options.read_bytes);
  options.memory_bytes =
      arguments.size("memory", least_memory_bytes, 1024_GiB).value_or(options.memory_bytes);
  options.network_bytes = arguments.size("network-only", 1, 1024 * 1024_GiB).value_or(0);
  options.report = arguments.text("report");
  options.action = chosen_action(arguments);
  options.from = arguments.text("from");
  options.split = chosen_split(arguments);
  choose_unpacking(arguments, options.source);
  options.relocate = arguments.has("relocate");
  options.evict = arguments.has("evict");
  options.holds_copy = !arguments.has("no-hold");
  options.min_nodes = chosen_min_nodes(arguments);
  options.good_nodes = arguments.text("good-nodes");
  options.bad_nodes = arguments.text("bad-nodes");
  if (options.good_nodes && options.good_nodes == options.bad_nodes)
    throw usage_error("--good-nodes and --bad-nodes name the same file");
  if (reads_source(options.action)) {
    take_operands(arguments, options);
    options.bind.reads_daos = std::ranges::any_of(options.source.operands, is_daos_uri);
    if (options.bind.reads_daos && !options.job.threads) options.job.threads = default_daos_threads;
    options.bind.has_listed_sources = options.source.operands.empty();
  } else if (options.action == Action::status || options.action == Action::remove) {
    take_path_of_copies(arguments, options);
  } else {
    refuse_what_needs_a_source(arguments);
  }
  return options;
}

}  // namespace datastage
