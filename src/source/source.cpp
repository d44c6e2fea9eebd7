#include "datastage/source/source.hpp"

#include <fmt/core.h>

#include "datastage/model/version.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

Error changed_while_read(std::string_view location) {
  return {Exit::source, fmt::format("{} changed while it was being read", quote(location))};
}

void require_unchanged(SourceFile& file, std::string_view location, Digest state, std::uint64_t size,
                       Range bytes, std::uint64_t count) {
  const bool has_more = count > bytes.size() || (bytes.end == size && !file.ends_at(size));
  if (state_of(location, file.status()) != state || count < bytes.size()) throw changed_while_read(location);
  if (has_more) {
    throw Error{Exit::source, fmt::format("{} holds more bytes than its size says; copy it to an ordinary "
                                          "file system first",
                                          quote(location))};
  }
}

std::optional<Status> Source::status_if_present(const std::string& path) try {
  return status(path);
} catch (const Error& error) {
  if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
  return std::nullopt;
}

}  // namespace datastage
