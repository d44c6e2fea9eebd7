#include "datastage/walk/listed_paths.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "datastage/walk/resolve.hpp"

namespace datastage {
namespace {

/// To rsync, this marks where the part of a path begins that is to be copied.
constexpr std::string_view cut_mark = "/./";

Error cut_mark_in(std::string_view line) {
  return {Exit::usage,
          fmt::format("--files-from lists {}; datastage does not cut a path at /./ as rsync does, "
                      "so name the part before it as SOURCE",
                      quote(line))};
}

/// Turns the lines of --files-from into paths below the operand.
class LineTranslator {
 public:
  LineTranslator(Source& source, const Operand& operand) : source_{source}, operand_{operand} {}

  /// "/" for the operand itself.
  std::string path_of(std::string_view line) {
    const std::size_t mark = line.find(cut_mark);
    if (mark != std::string_view::npos && mark + cut_mark.size() < line.size()) {
      const auto before_mark = within_operand(line.substr(0, mark));
      if (before_mark && !before_mark->empty()) throw cut_mark_in(line);
    }
    const auto path = within_operand(line);
    if (!path) {
      throw Error{Exit::usage, fmt::format("--files-from lists {}, which is outside {}", quote(line),
                                           quote(operand_.typed))};
    }
    return path->empty() ? "/" : *path;
  }

 private:
  std::optional<std::string> within_operand(std::string_view line) {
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

}  // namespace

PathList read_listed_paths(ListFile& list, Source& source, const Operand& directory) {
  const std::string prefix = source.prefix();
  LineTranslator translator{source, directory};
  PathList paths;
  list.for_each_name([&](std::string_view line) {
    if (line.starts_with(prefix + '/')) line.remove_prefix(prefix.size());
    paths.add(split_path(translator.path_of(line)));
  });
  return paths;
}

PathList read_listed_operands(ListFile& list) {
  PathList operands;
  list.for_each_name([&](std::string_view line) {
    if (line.find(cut_mark, 2) != std::string_view::npos) throw cut_mark_in(line);
    operands.add(split_path(line));
  });
  return operands;
}

}  // namespace datastage
