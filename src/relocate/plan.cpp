#include "datastage/relocate/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "datastage/model/operand.hpp"

namespace datastage {
namespace {

/// Every node has its own Python there.
bool is_system_prefix(std::string_view prefix) { return prefix.empty() || prefix == "/usr"; }

/// "/env" for "/env/bin/python", and "" for a program that is not in a "bin".
std::string_view prefix_of_program(std::string_view program) {
  return name_of(parent_of(program)) == "bin" ? parent_of(parent_of(program)) : "";
}

/// How long the last names are that two paths have in common, with their slashes.
std::size_t common_tail_bytes(std::string_view left, std::string_view right) {
  const std::size_t size = left.size();
  for (; !left.empty() && !right.empty() && name_of(left) == name_of(right); right = parent_of(right))
    left = parent_of(left);
  return size - left.size();
}

std::string normal_path(const std::string& path) {
  return std::string{without_final_slashes(std::filesystem::path{path}.lexically_normal().native())};
}

/// Where installers and users write a prefix without keeping a list.
bool is_usual_place_for_prefix(const Environment& environment, const PathInEnvironment& place) {
  constexpr std::array paths{
      "/bin",       "/sbin", "/condabin", "/etc", "/shell", "/share/jupyter/kernels", "/conda-meta/state",
      "/pyvenv.cfg"};
  if (std::ranges::any_of(paths, [&](const char* path) { return below(path, place.path).has_value(); }))
    return true;

  const std::string_view name = name_of(place.path);
  if (name.ends_with(".so") || name.find(".so.") != std::string::npos) return true;
  if (const std::string_view installed = place.in_site_packages(); !installed.empty()) {
    const bool is_editable_hook = name.find("editable") != std::string::npos && name.ends_with(".py");
    if (installed != name) return installed.ends_with(".dist-info/direct_url.json");
    return name.ends_with(".pth") || name.ends_with(".egg-link") || is_editable_hook;
  }
  const bool is_build_setting = name.starts_with("_sysconfig") || name.ends_with(".pc") ||
                                (name == "Makefile" && name_of(parent_of(place.path)).starts_with("config-"));
  return environment.type == Environment::Type::base && is_build_setting;
}

}  // namespace

RelocationPlan::RelocationPlan(Tree tree, std::vector<Environment> environments, std::vector<Clue> clues)
    : tree_{std::move(tree)},
      environments_{std::move(environments)},
      clues_{std::move(clues)},
      origins_{tree_.operands} {
  // The result must not depend on which lane has read which file.
  std::ranges::stable_sort(clues_, {}, &Clue::file);
  // For a path that two environments know, the one that lies there counts.
  for (const Environment& environment : environments_) learn_origins(environment);
  read_lists();
  learn_old_prefixes();
  learn_aliases();
  for (const Environment& environment : environments_) learn_origins(environment);
  find_bases();
  follow_imports();
  name_other_interpreters();
}

void RelocationPlan::for_each_clue(Clue::Type type,
                                   const std::function<void(const Clue&, Environment&)>& visit) {
  for (const Clue& clue : clues_) {
    if (clue.type != type) continue;
    if (const auto place = locate(environments_, clue.file)) visit(clue, environments_[place->environment]);
  }
}

void RelocationPlan::read_lists() {
  for (const Clue::Type type : {Clue::Type::installed, Clue::Type::packed}) {
    for_each_clue(type, [&](const Clue& clue, Environment& /*environment*/) {
      Listing& listing = listings_[clue.file];
      listing.format = clue.format;
      if (clue.text.empty()) return;
      listing.placeholder_bytes = clue.text.size();
      if (type == Clue::Type::packed) listing.packed_placeholders.push_back(clue.text);
    });
  }
  for_each_clue(Clue::Type::unreadable_list, [&](const Clue& clue, Environment& /*environment*/) {
    warnings_.push_back(
        {clue.file, "is not in a known format, so the files that it lists are not relocated"});
  });
}

bool RelocationPlan::is_placeholder_in(const std::string& file, std::string_view prefix) const {
  const auto listing = listings_.find(file);
  return listing != listings_.end() && std::ranges::count(listing->second.packed_placeholders, prefix) > 0;
}

// An environment may have been made under another path than the source's. conda does not record that path,
// so it is taken to be the one that most of the listed files name.
void RelocationPlan::learn_old_prefixes() {
  for_each_clue(Clue::Type::activation,
                [](const Clue& clue, Environment& venv) { venv.old_prefixes.push_back(clue.text); });

  std::map<Environment*, std::map<std::string_view, int>> votes;
  for (const Clue::Type type : {Clue::Type::interpreter, Clue::Type::build_prefix}) {
    for_each_clue(type, [&](const Clue& clue, Environment& environment) {
      const std::string_view prefix =
          type == Clue::Type::interpreter ? prefix_of_program(clue.text) : clue.text;
      if (!listings_.contains(clue.file) || is_system_prefix(prefix)) return;
      ++votes[&environment][is_placeholder_in(clue.file, prefix) ? "" : prefix];
    });
  }
  for (const auto& [environment, counts] : votes) {
    const auto most = std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; });
    if (!most->first.empty()) environment->old_prefixes.emplace_back(most->first);
  }
}

// pip writes the path by which it was started, which may lead through a link such as /home.
void RelocationPlan::learn_aliases() {
  for_each_clue(Clue::Type::interpreter, [&](const Clue& clue, Environment& environment) {
    const std::string_view prefix = prefix_of_program(clue.text);
    const auto has_same_name = [&](const std::string& known) { return name_of(known) == name_of(prefix); };
    const auto is_known_by_it = [&](const Environment& any) {
      return std::ranges::count(any.old_prefixes, prefix) > 0;
    };
    if (is_placeholder_in(clue.file, prefix) || std::ranges::any_of(environments_, is_known_by_it)) return;
    if (std::ranges::any_of(environment.old_prefixes, has_same_name))
      environment.old_prefixes.emplace_back(prefix);
  });
}

// If the source's "/lustre/me/venv" was made as "/home/me/venv", then "/home" is taken for another path of
// "/lustre". In an archive, the root's old path is inferred likewise.
void RelocationPlan::learn_origins(const Environment& environment) {
  for (const std::string& prefix : environment.old_prefixes) {
    if (is_system_prefix(prefix)) continue;
    add_change(prefix, environment.root);
    origins_.push_back({prefix, environment.root});
    const std::string_view in_operand =
        std::string_view{environment.root}.substr(environment.operand_root.size());
    const std::size_t common = common_tail_bytes(prefix, in_operand);
    origins_.push_back({prefix.substr(0, prefix.size() - common),
                        environment.root.substr(0, environment.root.size() - common)});

    const std::string& in_source = environment.old_prefixes.front();
    const std::size_t tail = common_tail_bytes(prefix, in_source);
    if (prefix == in_source || tail == 0) continue;
    for (const Origin& operand : tree_.operands) {
      if (const auto rest = below(in_source.substr(0, in_source.size() - tail), operand.path))
        origins_.push_back({prefix.substr(0, prefix.size() - tail).append(*rest), operand.staged});
    }
  }
}

std::optional<std::string> RelocationPlan::path_if_staged(std::string_view old_path) const {
  const std::string path = normal_path(std::string{old_path});
  const Origin* nearest = nullptr;
  for (const Origin& origin : origins_) {
    if (below(origin.path, path) && (nearest == nullptr || origin.path.size() > nearest->path.size()))
      nearest = &origin;
  }
  if (nearest == nullptr) return std::nullopt;
  return nearest->staged + std::string{below(nearest->path, path).value_or("")};
}

std::optional<std::string> RelocationPlan::find_staged(std::string_view old_path) const {
  const auto staged = path_if_staged(old_path);
  return staged && tree_.has(*staged) ? staged : std::nullopt;
}

void RelocationPlan::find_bases() {
  // The walk has made a link relative if it leads to a staged file, by whatever path.
  std::map<std::string, std::string> linked_homes;  // By the root of the venv.
  for_each_clue(Clue::Type::interpreter_link, [&](const Clue& clue, Environment& venv) {
    const std::filesystem::path from_root = clue.file.substr(1);
    const std::string target = (from_root.parent_path() / clue.text).lexically_normal();
    if (!clue.text.starts_with("../") || target.starts_with("..") || !tree_.has("/" + target)) return;
    linked_homes[venv.root] = parent_of("/" + target);
  });

  std::vector<std::string> homes;
  for_each_clue(Clue::Type::home, [&](const Clue& clue, Environment& venv) {
    const auto home = linked_homes.contains(venv.root) ? linked_homes.at(venv.root) : find_staged(clue.text);
    if (home) {
      add_change(clue.text, *home);
      homes.push_back(*home);
    } else if (!is_system_prefix(parent_of(clue.text))) {
      warnings_.push_back(
          {venv.root,
           fmt::format("still uses the Python in {}; stage that in the same command", quote(clue.text))});
    }
  });
  for (const std::string& home : homes) {
    if (name_of(home) == "bin") add_base(std::string{parent_of(home)});
  }
}

void RelocationPlan::add_base(const std::string& root) {
  const auto place = std::ranges::lower_bound(environments_, root, {}, &Environment::root);
  if (place != environments_.end() && place->root == root) return;
  Environment base{Environment::Type::base, root};
  for (const Origin& origin : origins_) {
    const auto rest = below(origin.staged, root);
    if (!rest || is_system_prefix(origin.path + std::string{*rest})) continue;
    add_change(base.old_prefixes.emplace_back(origin.path + std::string{*rest}), root);
  }
  environments_.insert(place, std::move(base));
}

void RelocationPlan::follow_imports() {
  std::vector<std::string_view> named;
  const auto follow = [&](const Clue& clue, Environment& environment) {
    const auto is_above = [&](std::string_view path) { return below(path, clue.text).has_value(); };
    const auto listing = listings_.find(clue.file);
    if (listing != listings_.end() && std::ranges::any_of(listing->second.packed_placeholders, is_above))
      return;
    if (const auto staged = find_staged(clue.text)) return add_change(clue.text, *staged);
    if (is_changed(clue.text) || below("/usr", clue.text) || std::ranges::any_of(named, is_above)) return;
    named.push_back(clue.text);
    const char* what = clue.type == Clue::Type::editable ? "has an editable install of" : "imports from";
    warnings_.push_back(
        {environment.root, fmt::format("{} {}, which is not staged with it", what, quote(clue.text))});
  };
  for_each_clue(Clue::Type::editable, follow);
  for_each_clue(Clue::Type::import_path, follow);
}

void RelocationPlan::name_other_interpreters() {
  for_each_clue(Clue::Type::interpreter, [&](const Clue& clue, Environment& /*environment*/) {
    const std::string_view prefix = prefix_of_program(clue.text);
    if (is_system_prefix(prefix) || is_placeholder_in(clue.file, prefix) || is_changed(clue.text)) return;
    warnings_.push_back({clue.file, fmt::format("still runs {}", quote(clue.text))});
  });
}

void RelocationPlan::add_change(std::string_view from, std::string_view staged) {
  if (from.empty() || std::ranges::count(changes_, from, &PrefixChange::from) > 0) return;
  changes_.push_back({std::string{from}, extended(tree_.path, staged)});
}

// Its own come first, because a copy of an environment has the same old prefix as the original.
std::vector<PrefixChange> RelocationPlan::changes_in(const Environment& environment, bool with_others) const {
  std::vector<PrefixChange> changes;
  const auto add = [&](const std::string& from, const std::string& to) {
    if (!is_system_prefix(from) && std::ranges::count(changes, from, &PrefixChange::from) == 0)
      changes.push_back({from, to});
  };
  for (const std::string& prefix : environment.old_prefixes)
    add(prefix, extended(tree_.path, environment.root));
  if (!with_others) return changes;
  for (const PrefixChange& change : changes_) add(change.from, change.to);
  return changes;
}

bool RelocationPlan::is_changed(std::string_view old_path) const {
  return std::ranges::any_of(
      changes_, [&](const PrefixChange& change) { return below(change.from, old_path).has_value(); });
}

std::optional<Substitution> RelocationPlan::for_file(std::string_view path,
                                                     std::string_view real_path) const {
  // conda lists a file, but not the links to it, of which -L makes copies.
  const auto link_target = real_path.empty() ? std::nullopt : path_if_staged(real_path);
  if (link_target && listings_.contains(*link_target)) path = *link_target;
  const auto place = locate(environments_, path);
  if (!place) return std::nullopt;
  const Environment& environment = environments_[place->environment];
  const bool is_usual_place = is_usual_place_for_prefix(environment, *place);
  const auto listed = listings_.find(path);
  if (listed == listings_.end())
    return is_usual_place ? std::optional{Substitution{changes_in(environment, true)}} : std::nullopt;

  const Listing& listing = listed->second;
  Substitution substitution{{}, listing.format, listing.placeholder_bytes};
  for (const std::string& placeholder : listing.packed_placeholders)
    substitution.changes.push_back({placeholder, extended(tree_.path, environment.root), true});
  std::ranges::move(changes_in(environment, is_usual_place && listing.format == Format::text),
                    std::back_inserter(substitution.changes));
  return substitution;
}

std::string RelocationPlan::for_link(std::string_view path, std::string_view text) const {
  const auto place = locate(environments_, path);
  if (!place || !text.starts_with('/')) return std::string{text};
  return with_new_prefixes(text, changes_in(environments_[place->environment], true));
}

}  // namespace datastage
