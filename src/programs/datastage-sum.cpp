#include <cstdio>

#include "datastage/cli/source_options.hpp"
#include "datastage/sum/sum.hpp"
#include "datastage/topology/affinity.hpp"

namespace datastage {
namespace {

const Program& sum_program() {
  static const Program program{
      .name = "datastage-sum",
      .summary = "print checksums of trees, in parallel",
      .usage = {"[OPTION]... SOURCE..."},
      .options = with_source_options(
          {{"md5", "", "", "Use MD5, as fastmd5 does, instead of XXH3."}},
          {{"buffer-size", "b", "SIZE", "Size of one read (default 256K)."},
           {"num-threads", "n", "N", "Threads (default 16, or one per CPU if that is more)."},
           {"timeout", "", "SECONDS", "Longest time without progress (default 300)."}}),
      .notes =
          "Prints PATH, OFFSET, SIZE and DIGEST, separated by tabs, for each GiB of each file, sorted by "
          "path.\n"
          "It finds files as datastage -r does. The exit status is 3 if anything could not be read, and 5 "
          "if a read hangs."};
  return program;
}

int run_sum(const std::vector<std::string>& argv) try {
  const Arguments arguments{sum_program(), argv};
  if (arguments.answer()) return std::fputs(arguments.answer()->c_str(), stdout), 0;
  SumOptions options{source_options(arguments)};
  options.source.operands = arguments.operands();
  options.source.recursive = true;
  if (options.source.operands.empty() && !options.source.files_from) {
    throw mistake_in(sum_program(), "SOURCE is missing");
  }
  if (arguments.has("md5")) options.make_checksum = md5_checksum;
  options.threads =
      arguments.number("num-threads", 1, 1024).value_or(std::max(options.threads, usable_cpu_count()));
  options.read_bytes = arguments.size("buffer-size", 1, 1_GiB).value_or(options.read_bytes);
  if (const auto seconds = arguments.number("timeout", 1, 10'000'000)) options.timeout = Seconds{*seconds};
  print_sums(options);
  return 0;
} catch (const std::exception& error) {
  return report_fatal("datastage-sum", error);
}

}  // namespace
}  // namespace datastage

int main(int argc, char** argv) { return datastage::run_sum({argv, argv + argc}); }
