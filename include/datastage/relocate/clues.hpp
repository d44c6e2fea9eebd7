#pragma once

#include "datastage/relocate/environment.hpp"
#include "datastage/relocate/substitution.hpp"

// What single files tell about an environment. Each lane reads its own files, and all get all clues.

namespace datastage {

struct Clue {
  enum class Type : std::uint8_t {
    activation,        ///< `text` is the prefix that a venv's script activates.
    interpreter,       ///< `text` is the Python that a script runs.
    build_prefix,      ///< `text` is the prefix that a file for pkg-config names.
    home,              ///< `text` is the directory of a venv's base interpreter.
    interpreter_link,  ///< `text` is that of a venv's link to that interpreter.
    editable,          ///< `text` is the directory of a project that is installed as editable.
    import_path,       ///< `text` is a directory that a .pth file adds to sys.path.
    installed,         ///< conda has put the prefix into `file`, in the place of `text` if that is known.
    packed,            ///< conda-pack has left the placeholder `text` in `file`.
    unreadable_list,   ///< `file` should list such files, but is damaged.
  };

  Type type = Type::activation;
  std::string file;  ///< In the staged tree.
  std::string text;
  Format format = Format::text_or_binary;  ///< Of a listed file.
};

/// Whether a file at that place is worth reading for clues.
[[nodiscard]] bool may_hold_clues(const Environment& environment, const PathInEnvironment& place);

[[nodiscard]] std::vector<Clue> clues_in_file(const Environment& environment, const PathInEnvironment& place,
                                              const Content& content);

}  // namespace datastage
