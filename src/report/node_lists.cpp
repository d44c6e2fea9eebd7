#include "datastage/report/node_lists.hpp"

#include <fcntl.h>

#include <algorithm>

#include "datastage/sys/file.hpp"

namespace datastage {
namespace {

void save_hosts(const std::optional<std::string>& path, const std::vector<std::string>& hosts) {
  if (!path) return;
  std::string text;
  for (const std::string& host : hosts) text += host + '\n';
  save(*path, text, Exit::usage);
}

/// "--bad-nodes a b dest" is a slip for "--bad-nodes FILE a b dest".
void refuse_to_overwrite_other_file(const std::optional<std::string>& path) {
  const auto status = path ? File::working_directory(Exit::usage).target_of(*path) : std::nullopt;
  if (!path || !status || status->kind != Kind::file || path->starts_with("/dev/")) return;
  const auto is_in_a_host_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"-._\r\n"}.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (status->size <= 1_MiB &&
      std::ranges::all_of(File{*path, O_RDONLY, Exit::usage}.read_all(), is_in_a_host_name))
    return;
  throw Error{Exit::usage, "refusing to overwrite " + quote(*path) + ", which is not a list of hosts"};
}

}  // namespace

void NodeLists::begin() {
  const Options& options = engine_.options();
  Comm& world = engine_.everyone().world;
  is_wanted_ = world.any(options.good_nodes || options.bad_nodes);
  if (!is_wanted_) return;
  engine_.job().step([&] {
    if (!world.is_root()) return;
    for (const auto& path : {options.good_nodes, options.bad_nodes}) refuse_to_overwrite_other_file(path);
    for (const auto& path : {options.good_nodes, options.bad_nodes}) save_hosts(path, {});
  });
  has_begun_ = true;
}

void NodeLists::end() {
  if (!is_wanted_) return;
  engine_.job().step([&] {
    if (!engine_.everyone().world.is_root()) return;
    save_hosts(engine_.options().bad_nodes, engine_.roster().bad_hosts());
    save_hosts(engine_.options().good_nodes, engine_.roster().good_hosts());
  });
}

// If the ranks can no longer talk, whichever has found the silent one writes, since that may be rank 0.
void NodeLists::before_exit(const Outcome& outcome, bool together) {
  if (!has_begun_ || !outcome.has_failed()) return;
  std::vector<std::string> bad;
  for (const FailedHost& failed : engine_.roster().failed_hosts(outcome)) bad.push_back(failed.host);
  const bool is_writer =
      outcome.silent_host || (engine_.everyone().world.is_root() && (together || !bad.empty()));
  if (!is_writer) return;
  try {
    save_hosts(engine_.options().bad_nodes, bad);
    save_hosts(engine_.options().good_nodes, {});
  } catch (const Error& error) {
    warn(error.what());
  }
}

}  // namespace datastage
