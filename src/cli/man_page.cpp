#include <fmt/core.h>

#include "datastage/cli/help.hpp"
#include "datastage/cli/manuals.hpp"

namespace datastage {
namespace {

/// Text that roff prints as it is, and that can be pasted into a shell. An empty line starts a paragraph.
std::string roff(std::string_view text) {
  std::string result;
  bool starts_line = true;
  for (const char letter : text) {
    switch (letter) {
      case '\\': result += "\\e"; break;
      case '-': result += "\\-"; break;
      case '\'': result += "\\(aq"; break;
      case '.': result += starts_line ? "\\&." : "."; break;
      case '\n': result += starts_line ? ".PP\n" : "\n"; break;
      default: result += letter;
    }
    starts_line = letter == '\n';
  }
  return result;
}

std::string roff_option(const Option& option) {
  std::string names;
  for (const char letter : option.letters) names += fmt::format(R"(\fB\-{}\fR, )", letter);
  names += fmt::format(R"(\fB\-\-{}\fR)", roff(option.name));
  if (!option.value.empty()) names += fmt::format(R"( \fI{}\fR)", roff(option.value));
  return fmt::format(".TP\n{}\n{}\n", names, roff(option.help));
}

std::string roff_manual_items(const Manual& manual) {
  std::string page = ".SH FILES\n";
  for (const Manual::Item& file : manual.files)
    page += fmt::format(".TP\n\\fI{}\\fR\n{}\n", roff(file.literal), roff(file.text));
  page += ".SH EXAMPLES\n";
  for (const Manual::Item& example : manual.examples) {
    page +=
        fmt::format(".PP\n{}\n.PP\n.RS 4\n.nf\n{}\n.fi\n.RE\n", roff(example.text), roff(example.literal));
  }
  return page;
}

}  // namespace

std::string man_page(const Program& program) {
  const std::string name = roff(program.name);
  std::string page = fmt::format(".TH {} 1 \"\" \"datastage {}\"\n.nh\n.ad l\n", name, DATASTAGE_VERSION);
  page += fmt::format(".SH NAME\n{} \\- {}\n.SH SYNOPSIS\n.nf\n", name, roff(program.summary));
  for (const std::string_view form : program.usage) page += fmt::format("\\fB{}\\fR {}\n", name, roff(form));
  const Manual manual = manual_of(program.name);
  page += fmt::format(".fi\n.SH DESCRIPTION\n{}\n.SH OPTIONS\n", roff(manual.description));
  for (const Option& option : program.options) page += roff_option(option);
  page += fmt::format(".SH NOTES\n{}\n{}", roff(program.notes), roff_manual_items(manual));
  return page +
         ".SH SEE ALSO\nThe manual and the Slurm job scripts, which are in \\fIshare/doc/datastage\\fR under "
         "the "
         "installation prefix. Start with \\fIREADME.md\\fR.\n";
}

}  // namespace datastage
