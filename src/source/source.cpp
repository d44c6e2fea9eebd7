#include "datastage/source/source.hpp"

#include <fmt/core.h>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

void require_unchanged(SourceFile& file, std::string_view shown, std::uint64_t size, Timestamp mtime,
                       bool read_in_full) {
  const Status now = file.status();
  if (read_in_full && now.kind == Kind::file && now.size == size && now.mtime == mtime) return;
  throw Error{Exit::source, fmt::format("{} changed while it was being read", quote(shown))};
}

}  // namespace datastage
