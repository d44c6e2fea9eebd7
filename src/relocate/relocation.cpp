#include "datastage/relocate/relocation.hpp"

#include <fmt/core.h>

#include "datastage/relocate/compiled.hpp"
#include "datastage/relocate/find_environments.hpp"
#include "datastage/relocate/plan.hpp"

namespace datastage {
namespace {

std::vector<RelocationPlan::Origin> origins_of_operands(const Dataset& dataset) {
  if (dataset.holds_archives || !dataset.source->is_mounted()) return {};
  std::vector<RelocationPlan::Origin> origins;
  for (std::uint32_t index = 0; index < std::min(dataset.operands.size(), OperandTable::held_by_all);
       ++index) {
    const Operand operand = dataset.operands[index];
    origins.push_back({operand.real, operand.staged});
    if (operand.typed.starts_with('/'))
      origins.push_back({std::string{without_final_slashes(operand.typed)}, operand.staged});
  }
  return origins;
}

/// One lane's part in find_relocation(). Its public methods are collective over the world, and stand in
/// order.
class RelocationFinder {
 public:
  RelocationFinder(Job& job, const LocalCopy& copy, const OpenOriginal& open)
      : job_{job}, copy_{copy}, open_{open} {}

  /// Returns those of all lanes.
  std::vector<Clue> read_clues(const std::vector<Environment>& environments) {
    std::string packed_clues;
    for_each_wanted([&](std::uint32_t index, TreeCursor& published) {
      const std::vector<Clue> clues = clues_of(index, environments, published);
      const std::lock_guard lock{mutex_};
      for (const Clue& clue : clues) pack(packed_clues, clue.type, clue.file, clue.text, clue.format);
    });
    std::vector<Clue> clues;
    for (const std::string& part : node_comm_.all_gather(packed_clues)) {
      for (Unpacker unpack{part}; !unpack.empty();) {
        Clue& clue = clues.emplace_back();
        unpack(clue.type, clue.file, clue.text, clue.format);
      }
    }
    return clues;
  }

  void edit_files_and_links(const RelocationPlan& plan) {
    for_each_wanted([&](std::uint32_t index, TreeCursor& published) {
      const Entry& entry = entries_[index];
      if (entry.kind == Kind::link) {
        std::string text = plan.for_link(entry.path(), entry.detail());
        if (text != entry.detail()) add(index, {{0, std::string{entry.detail()}, std::move(text)}});
      } else if (entry.kind == Kind::file && !module_of_compiled(entry.path())) {
        if (const auto substitution = plan.for_file(entry.path(), entry.detail()))
          edit_file(index, *substitution, published);
      }
    });
  }

  void edit_compiled_files(const RelocationPlan& plan) {
    const auto modules = changed_modules();
    for_each_wanted([&](std::uint32_t index, TreeCursor& published) {
      const Entry& entry = entries_[index];
      const auto path = module_of_compiled(entry.path());
      if (entry.kind != Kind::file || !path) return;
      const auto module = modules.find(*path);
      const auto substitution = plan.for_file(module != modules.end() ? *path : entry.path());
      if (!substitution) return;
      if (module == modules.end()) return edit_file(index, *substitution, published);
      const Original original = open_(entries_.first_name(index), published);
      add(index,
          relocate_compiled(original.content(entry).read_all(), module->second, substitution->changes));
    });
  }

  /// The names of a hard-linked file have one content, so the first that has edits decides.
  Relocation finish() {
    for (auto& [index, edits] : edits_by_name_) {
      const auto [place, is_new] = result_.edits.emplace(entries_.first_name(index), edits);
      if (is_new || place->second == edits) continue;
      result_.warnings.push_back(
          fmt::format("{} is not relocated, because it is a hard link to a file in another environment",
                      copy_.shown(entries_[index].path())));
    }
    return std::move(result_);
  }

 private:
  void for_each_wanted(const LocalCopy::VisitIndex& visit) {
    const auto visit_if_wanted = [&](std::uint32_t index, TreeCursor& published) {
      if (copy_.share().is_wanted(index)) visit(index, published);
    };
    job_.step([&] {
      if (open_) copy_.for_each_owned(visit_if_wanted, 16);
    });
  }

  std::vector<Clue> clues_of(std::uint32_t index, const std::vector<Environment>& environments,
                             TreeCursor& published) const {
    const Entry& entry = entries_[index];
    const auto place = locate(environments, entry.path());
    if (!place) return {};
    const Environment& environment = environments[place->environment];
    if (entry.kind == Kind::link && environment.type == Environment::Type::venv &&
        place->path.starts_with("/bin/python"))
      return {{Clue::Type::interpreter_link, std::string{entry.path()}, std::string{entry.detail()}}};
    if (entry.kind != Kind::file || !may_hold_clues(environment, *place)) return {};
    const Original original = open_(entries_.first_name(index), published);
    return clues_in_file(environment, *place, original.content(entry));
  }

  void edit_file(std::uint32_t index, const Substitution& substitution, TreeCursor& published) {
    const Entry& entry = entries_[index];
    const Original original = open_(entries_.first_name(index), published);
    Substituted result = substitute(original.content(entry),
                                    extended(copy_.workspace().target().path, entry.path()), substitution);
    if (result.too_long == nullptr) return add(index, std::move(result.edits));

    const PrefixChange& change = *result.too_long;
    const std::string problem =
        fmt::format("{} has no room for a prefix of {} bytes", copy_.shown(entry.path()), change.to.size());
    // An old prefix still leads to the original, but a placeholder leads nowhere.
    if (change.is_placeholder) throw Error{Exit::usage, problem + "; choose a shorter DEST"};
    const std::lock_guard lock{mutex_};
    result_.warnings.push_back(
        fmt::format("{}, and still names {}; choose a shorter DEST", problem, quote(change.from)));
  }

  void add(std::uint32_t index, Edits edits) {
    const std::lock_guard lock{mutex_};
    if (!edits.empty()) edits_by_name_.emplace(index, std::move(edits));
  }

  /// Collective over the world. Those of all lanes, by path.
  std::map<std::string, ChangedModule> changed_modules() {
    std::string own;
    job_.step([&] {
      TreeCursor published = copy_.workspace().published();
      for (const auto& [index, edits] : edits_by_name_) {
        const Entry& entry = entries_[index];
        if (entry.kind != Kind::file || !entry.path().ends_with(".py")) continue;
        const std::string text = open_(entries_.first_name(index), published).content(entry).read_all();
        pack(own, entry.path(), entry.mtime_seconds, text, edited(content_of(text), edits).read_all());
      }
    });
    std::map<std::string, ChangedModule> modules;
    for (const std::string& part : node_comm_.all_gather(own)) {
      for (Unpacker unpack{part}; !unpack.empty();) {
        std::string path;
        unpack(path);
        ChangedModule& module = modules[path];
        unpack(module.mtime_seconds, module.old_text, module.new_text);
      }
    }
    return modules;
  }

  Job& job_;
  const LocalCopy& copy_;
  const OpenOriginal& open_;
  Comm& node_comm_ = *job_.cluster().node_comm;
  const Manifest& entries_ = copy_.entries();
  std::mutex mutex_;
  std::map<std::uint32_t, Edits> edits_by_name_;
  Relocation result_;
};

}  // namespace

Content Original::content(const Entry& entry) const {
  const auto read = [this, stored = original_in(file, rewrite)](std::uint64_t offset, std::uint64_t count) {
    std::string bytes = stored.read(offset, count);
    if (bytes.size() == count) return bytes;
    throw Error{Exit::destination, fmt::format("{} is damaged; stage again with -f", quote(file.path()))};
  };
  return {entry.size, read};
}

bool Relocation::is_done(std::uint32_t index, const Rewrite* rewrite) const {
  const auto found = edits.find(index);
  if (found == edits.end()) return rewrite == nullptr;
  return rewrite != nullptr && rewrite->edits == found->second;
}

Relocation find_relocation(Job& job, const Dataset& dataset, const LocalCopy& copy,
                           const OpenOriginal& open) {
  Comm& node_comm = *job.cluster().node_comm;
  std::vector<Environment> environments = find_environments(node_comm, dataset, copy.entries());
  if (!job.cluster().world.any(!environments.empty())) return {};

  RelocationFinder finder{job, copy, open};
  std::vector<Clue> clues = finder.read_clues(environments);
  const auto has = [&](std::string_view path) {
    const auto index = copy.entries().find(path);
    return node_comm.any(index && copy.share().is_wanted(*index));
  };
  const RelocationPlan plan{{copy.workspace().target().path, origins_of_operands(dataset), has},
                            std::move(environments),
                            std::move(clues)};
  finder.edit_files_and_links(plan);
  finder.edit_compiled_files(plan);

  Relocation relocation = finder.finish();
  if (!job.cluster().is_leader()) return relocation;
  for (const RelocationPlan::Warning& warning : plan.warnings())
    relocation.warnings.push_back(fmt::format("{} {}", copy.shown(warning.path), warning.text));
  return relocation;
}

}  // namespace datastage
