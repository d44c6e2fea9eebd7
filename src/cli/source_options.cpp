#include "datastage/cli/source_options.hpp"

namespace datastage {

std::vector<Option> with_source_options(std::vector<Option> options, const std::vector<Option>& rest) {
  options.insert(
      options.end(),
      {{"dereference", "L", "",
        "Follow every symbolic link. By default, a link is followed only if it leads to data outside the "
        "tree, and not to a program, into the operating system or nowhere."},
       {"no-dereference", "P", "", "Keep every symbolic link as it is."},
       {"exclude", "", "GLOB",
        "Leave out what GLOB matches: a name at any depth, or the end of a path. A leading / anchors it at "
        "SOURCE, a final / matches only directories, and **/ any number of them. May be repeated."},
       {"files-from", "", "FILE",
        "Take only the paths that FILE lists below SOURCE, one per line or each ended by NUL; - is standard "
        "input. With no SOURCE, each is a SOURCE."}});
  options.insert(options.end(), rest.begin(), rest.end());
  return options;
}

SourceOptions source_options(const Arguments& arguments) {
  SourceOptions options{.excludes = arguments.all("exclude"), .files_from = arguments.text("files-from")};
  for (const std::string& glob : options.excludes) check_glob("exclude", glob);
  if (const auto last = arguments.last_of({"dereference", "no-dereference"}); !last.empty()) {
    options.links = last == "dereference" ? Links::follow_all : Links::keep_all;
  }
  return options;
}

}  // namespace datastage
