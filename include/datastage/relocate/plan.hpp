#pragma once

#include <map>

#include "datastage/relocate/clues.hpp"

namespace datastage {

/// Which files of the staged environments may hold which old paths, and what those become. It touches no
/// file.
class RelocationPlan {
 public:
  /// A directory of the source, by a path that files may know, and its path in the staged tree.
  struct Origin {
    std::string path;
    std::string staged;
  };

  struct Tree {
    std::string path;  ///< Where the staged tree lies on this node.
    std::vector<Origin> operands;
    /// Whether it has an entry with this path. The plan asks the same questions for the same clues.
    std::function<bool(std::string_view)> has;
  };

  /// `environments` are sorted by root.
  RelocationPlan(Tree tree, std::vector<Environment> environments, std::vector<Clue> clues);

  /// Nothing for a file that holds no old path. `real_path` is as Entry::detail().
  [[nodiscard]] std::optional<Substitution> for_file(std::string_view path,
                                                     std::string_view real_path = {}) const;
  /// The text that a link is to have.
  [[nodiscard]] std::string for_link(std::string_view path, std::string_view text) const;

  /// What still leads out of the copy.
  struct Warning {
    std::string path;  ///< In the staged tree.
    std::string text;  ///< A sentence about it, without its subject.
  };
  [[nodiscard]] const std::vector<Warning>& warnings() const { return warnings_; }

 private:
  /// What conda or conda-pack says about a file.
  struct Listing {
    Format format = Format::text_or_binary;
    std::size_t placeholder_bytes = usual_placeholder_bytes;
    std::vector<std::string> packed_placeholders;
  };

  void for_each_clue(Clue::Type type, const std::function<void(const Clue&, Environment&)>& visit);
  void read_lists();
  [[nodiscard]] bool is_placeholder_in(const std::string& file, std::string_view prefix) const;
  void learn_old_prefixes();
  void learn_aliases();
  void learn_origins(const Environment& environment);
  [[nodiscard]] std::optional<std::string> path_if_staged(std::string_view old_path) const;
  [[nodiscard]] std::optional<std::string> find_staged(std::string_view old_path) const;
  void find_bases();
  void add_base(const std::string& root);
  void follow_imports();
  void name_other_interpreters();
  void add_change(std::string_view from, std::string_view staged);
  [[nodiscard]] std::vector<PrefixChange> changes_in(const Environment& environment, bool with_others) const;
  [[nodiscard]] bool is_changed(std::string_view old_path) const;

  Tree tree_;
  std::vector<Environment> environments_;
  std::vector<Clue> clues_;
  std::map<std::string, Listing, std::less<>> listings_;  ///< By file.
  std::vector<Origin> origins_;
  std::vector<PrefixChange> changes_;  ///< For all environments together.
  std::vector<Warning> warnings_;
};

}  // namespace datastage
