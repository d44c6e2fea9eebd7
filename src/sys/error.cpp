#include "datastage/sys/error.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

bool has_file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

Error io_error(Exit status, std::string_view operation, std::string_view path, int code) {
  std::string cause = std::generic_category().message(code);
  // These would strike on any node and with any source, so they are not the fault of either.
  if (code == EMFILE) {
    cause += "; raise the limit on open files (ulimit -n)";
    status = Exit::usage;
  } else if (code == EFBIG && has_file_size_limit()) {
    cause += "; raise the limit on file size (ulimit -f)";
    status = Exit::usage;
  } else if (code == ENAMETOOLONG && status == Exit::destination) {
    status = Exit::usage;
  }
  return {status, fmt::format("cannot {} {}: {}", operation, quote(path), cause), code};
}

bool is_out_of_reach(int code) {
  return code == ENOENT || code == ENOTDIR || code == ELOOP || code == EACCES || code == ENAMETOOLONG;
}

void say(std::string_view line) noexcept {
  char newline = '\n';
  const std::array parts{iovec{const_cast<char*>(line.data()), line.size()}, iovec{&newline, 1}};
  [[maybe_unused]] const auto written = writev(STDERR_FILENO, parts.data(), parts.size());
}

void warn(std::string_view text) {
  say(fmt::format("datastage: warning: {}: {}", escaped(node_name()), text));
}

int report_fatal(std::string_view program, const std::exception& error) noexcept {
  const auto* known = dynamic_cast<const Error*>(&error);
  say(fmt::format("{}: {}", program, known ? error.what() : escaped(error.what())));
  return static_cast<int>(known ? known->status() : Exit::transport);
}

}  // namespace datastage
