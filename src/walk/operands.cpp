#include "datastage/walk/operands.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "datastage/source/connect.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {

Operand look_up(Source& source, const std::string& typed, Links links) {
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

namespace {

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

/// To rsync, "/./" marks where the part of a path begins that is to be copied.
Error cut_mark_in(std::string_view line) {
  return {Exit::usage,
          fmt::format("--files-from lists {}; datastage does not cut a path at /./ as rsync does, "
                      "so name the part before it as SOURCE",
                      quote(line))};
}

/// Turns the lines of --files-from into paths below the operand.
class ListedPaths {
 public:
  ListedPaths(Source& source, const Operand& operand) : source_{source}, operand_{operand} {}

  /// "/" for the operand itself.
  std::string path_of(std::string_view line) {
    const std::size_t mark = line.find("/./");
    if (mark != std::string_view::npos && mark + 3 < line.size()) {
      if (const auto before = within(line.substr(0, mark)); before && !before->empty()) {
        throw cut_mark_in(line);
      }
    }
    const auto rest = within(line);
    if (rest) return rest->empty() ? "/" : *rest;
    throw Error{Exit::usage, fmt::format("--files-from lists {}, which is outside {}", quote(line),
                                         quote(operand_.typed))};
  }

 private:
  std::optional<std::string> within(std::string_view line) {
    const std::string path = (std::filesystem::path{operand_.real} / line).lexically_normal();
    for (const std::string& alias : aliases_) {
      if (const auto rest = below(alias, path)) return std::string{*rest};
    }
    for (std::string_view above = path; !above.empty(); above = parent_of(above)) {
      if (resolve(source_, "/", above).path != operand_.real) continue;
      aliases_.emplace_back(above);
      return std::string{without_final_slashes(path.substr(above.size()))};
    }
    return std::nullopt;
  }

  Source& source_;
  const Operand& operand_;
  std::vector<std::string> aliases_{operand_.real};  ///< Paths that are known to lead to the operand.
};

std::string listed_paths(Source& source, std::string_view list, const std::vector<Operand>& operands) {
  if (operands.size() > 1 || operands.front().kind != Kind::directory) {
    throw Error{Exit::usage, "--files-from chooses from one SOURCE directory, or stands in for all SOURCEs"};
  }
  const std::string prefix = source.prefix();
  ListedPaths listed{source, operands.front()};
  std::string paths;
  for (std::string_view line : listed_names(list)) {
    if (line.starts_with(prefix + '/')) line.remove_prefix(prefix.size());
    paths += listed.path_of(line) + '\0';
  }
  return paths;
}

std::string read_list(const std::string& path) {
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

Dataset open_dataset(const SourceOptions& options, ThreadPool& threads, const OpenSource& open) {
  const std::string list = options.files_from ? read_list(*options.files_from) : "";
  std::vector<std::string> typed = options.operands;
  if (typed.empty()) {
    for (const std::string_view line : listed_names(list)) {
      if (line.find("/./", 2) != std::string_view::npos) throw cut_mark_in(line);
      typed.emplace_back(line);
    }
  }
  const std::string prefix = common_prefix(typed);
  Dataset dataset{open(prefix, std::nullopt)};
  dataset.operands = look_up_all(*dataset.source, typed, options.links, threads);
  if (options.files_from && !options.operands.empty()) {
    dataset.listed = listed_paths(*dataset.source, list, dataset.operands);
  }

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

Dataset join_dataset(std::string_view description, const OpenSource& open) {
  Unpacker unpack{description};
  std::string prefix;
  std::string ticket;
  std::string listed;
  unpack(prefix, ticket, listed);
  Dataset dataset{open(prefix, ticket)};
  if (!listed.empty()) dataset.listed = std::move(listed);
  while (!unpack.empty()) {
    Operand& operand = dataset.operands.emplace_back();
    unpack(operand.typed, operand.name, operand.staged, operand.real, operand.kind);
  }
  return dataset;
}

}  // namespace datastage
