#include "datastage/walk/operands.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "datastage/source/connect.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {
namespace {

Operand look_up(Source& source, const std::string& typed, Links links) {
  const Activity activity{"stat", typed};
  if (typed.empty()) throw io_error(Exit::source, "stat", typed, ENOENT);
  const std::string path = locate(typed).path;
  const std::string_view name = name_of(without_final_slashes(path));
  const bool nameless = !is_proper_name(name);

  const bool follow = links != Links::keep_all || nameless || path.ends_with('/');
  Resolved found = resolve(source, "/", follow ? std::string_view{path} : parent_of(path));
  if (found.status && !follow) {
    found.path = joined(found.path, name);
    found.status = source.status(found.path);
  }
  if (!found.status) throw io_error(Exit::source, "stat", typed, found.through_file ? ENOTDIR : ENOENT);
  return {typed, nameless ? "" : joined("", name), {}, found.path, found.status->kind};
}

std::vector<Operand> look_up_all(Source& source, const std::vector<std::string>& typed, Links links,
                                 ThreadPool& threads) {
  std::vector<Operand> operands(typed.size());
  Problems errors;
  threads.for_each(typed.size(), [&](std::size_t index) {
    try {
      operands[index] = look_up(source, typed[index], links);
    } catch (const Error& error) {
      const auto hint = misread_path(typed[index]);
      errors.add(error.what() + (hint ? "; " + *hint : ""));
    }
  });
  if (errors.count() > 0) throw unreadable(errors);
  return operands;
}

/// A line of --files-from as a path below the operand; "/" for the operand itself.
std::string listed_path(std::string_view line, const Operand& operand, const std::string& typed_path) {
  using std::filesystem::path;
  const std::string normal =
      (line.starts_with('/') ? path{line} : path{operand.real} / line).lexically_normal();
  for (const std::string& root : {operand.real, path{typed_path}.lexically_normal().string()}) {
    if (const auto rest = below(root, normal)) return rest->empty() ? "/" : std::string{*rest};
  }
  throw Error{Exit::usage,
              fmt::format("--files-from lists {}, which is outside {}", quote(line), quote(operand.typed))};
}

std::string listed_paths(std::string_view list, const std::vector<Operand>& operands) {
  if (operands.size() > 1 || operands.front().kind != Kind::directory) {
    throw Error{Exit::usage, "--files-from chooses from one SOURCE directory, or stands in for all SOURCEs"};
  }
  const auto [prefix, typed_path] = locate(operands.front().typed);
  std::string paths;
  for (std::string_view line : listed_names(list)) {
    if (line.starts_with(prefix + '/')) line.remove_prefix(prefix.size());
    paths += listed_path(line, operands.front(), typed_path) + '\0';
  }
  return paths;
}

std::string read_list(const std::string& path) {
  const Activity activity{"read", path};
  std::string list = File{path == "-" ? "/dev/stdin" : path, O_RDONLY, Exit::usage}.read_all();
  if (list.starts_with("\xFF\xFE") || list.starts_with("\xFE\xFF")) {
    throw Error{Exit::usage, fmt::format("{} is UTF-16; save it as UTF-8", quote(path))};
  }
  if (listed_names(list).empty()) throw Error{Exit::usage, fmt::format("{} lists nothing", quote(path))};
  return list;
}

std::string common_prefix(const std::vector<std::string>& typed) {
  const auto prefix_of = [](const std::string& operand) {
    return operand.empty() ? "" : locate(operand).prefix;
  };
  std::string prefix = prefix_of(typed.front());
  for (const std::string& operand : typed) {
    if (prefix_of(operand) == prefix) continue;
    throw Error{Exit::usage, fmt::format("{} and {} are on different storage; stage them in separate runs",
                                         quote(typed.front()), quote(operand))};
  }
  return prefix;
}

}  // namespace

Dataset open_dataset(const SourceOptions& options, ThreadPool& threads) {
  const std::string list = options.files_from ? read_list(*options.files_from) : "";
  std::vector<std::string> typed = options.operands;
  if (typed.empty()) {
    for (const std::string_view line : listed_names(list)) typed.emplace_back(line);
  }
  const std::string prefix = common_prefix(typed);
  Dataset dataset;
  {
    const Activity activity{"connect to", prefix};
    dataset.source = connect(prefix);
  }
  dataset.operands = look_up_all(*dataset.source, typed, options.links, threads);
  if (options.files_from && !options.operands.empty()) dataset.listed = listed_paths(list, dataset.operands);

  for (Operand& operand : dataset.operands) {
    if (typed.size() > 1) operand.staged = operand.name;
    if (operand.kind == Kind::directory && !options.recursive && !options.files_from) {
      throw Error{Exit::usage, fmt::format("{} is a directory; add -r to stage it", quote(operand.typed))};
    }
    if (operand.kind == Kind::special && typed.size() == 1) {
      throw Error{Exit::source,
                  fmt::format("{} is a special file, which is never read", quote(operand.typed))};
    }
  }
  return dataset;
}

std::string Dataset::describe() const {
  std::string text = packed(source->prefix(), source->ticket(), listed.value_or(""));
  for (const Operand& operand : operands) {
    pack(text, operand.typed, operand.name, operand.staged, operand.real, operand.kind);
  }
  return text;
}

Dataset join_dataset(std::string_view description) {
  Unpacker unpack{description};
  std::string prefix;
  std::string ticket;
  std::string listed;
  unpack(prefix, ticket, listed);
  const Activity activity{"connect to", prefix};
  Dataset dataset{join(prefix, ticket)};
  if (!listed.empty()) dataset.listed = std::move(listed);
  while (!unpack.empty()) {
    Operand& operand = dataset.operands.emplace_back();
    unpack(operand.typed, operand.name, operand.staged, operand.real, operand.kind);
  }
  return dataset;
}

}  // namespace datastage
