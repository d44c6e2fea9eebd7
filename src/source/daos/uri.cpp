#include "datastage/source/daos/uri.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "datastage/source/daos/api.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::string_view daos_scheme = "daos://";

bool is_daos_uuid(std::string_view text) {
  constexpr std::string_view shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, shape, [](unsigned char found, unsigned char wanted) {
    return wanted == 'x' ? std::isxdigit(found) != 0 : found == wanted;
  });
}

bool is_daos_label_character(unsigned char character) {
  return std::isalnum(character) != 0 || character == '.' || character == ':' || character == '-' ||
         character == '_';
}

Error bad_daos_uri(std::string_view uri, std::string_view reason) {
  return {Exit::usage, fmt::format("invalid source {}: {}", quote(uri), reason)};
}

/// Removes the next label or UUID, and its slash, from `rest`. UUIDs ignore letter case; labels do not.
std::string take_daos_name(std::string_view& rest, std::string_view uri) {
  const std::string_view name = rest.substr(0, rest.find('/'));
  rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  if (name.empty()) throw bad_daos_uri(uri, "expected daos://POOL/CONTAINER[/PATH]");
  if (!std::ranges::all_of(name, is_daos_label_character)) {
    throw bad_daos_uri(uri, quote(name) + " is neither a UUID nor a label of letters, digits and .:-_");
  }
  return is_daos_uuid(name) ? lower(name) : std::string{name};
}

}  // namespace

std::string DaosUri::prefix() const { return fmt::format("{}{}/{}", daos_scheme, pool, container); }

bool is_daos_uri(std::string_view text) { return lower(text.substr(0, daos_scheme.size())) == daos_scheme; }

DaosUri parse_daos_uri(std::string_view text) {
  std::string_view rest = text.substr(daos_scheme.size());
  DaosUri uri;
  uri.pool = take_daos_name(rest, text);
  uri.container = take_daos_name(rest, text);
  uri.path = fmt::format("/{}", rest);
  // dfs_local2global_all() writes "POOL/CONTAINER" where dfs_global2local_all() reads one label.
  if (uri.pool.size() + 1 + uri.container.size() > daos_label_max_bytes) {
    throw bad_daos_uri(text, "these labels are too long for DAOS to share the connection; give the UUIDs");
  }
  return uri;
}

}  // namespace datastage
