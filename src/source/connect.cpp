#include "datastage/source/connect.hpp"

#include <filesystem>

#include "datastage/source/daos/source.hpp"
#include "datastage/source/posix.hpp"
#include "datastage/sys/file.hpp"

namespace datastage {

Location locate(const std::string& operand) {
  if (!is_daos_uri(operand)) return {"", std::filesystem::absolute(operand)};
  const DaosUri uri = parse_daos_uri(operand);
  return {uri.prefix(), uri.path};
}

std::string prefix_of(std::string_view operand) {
  return is_daos_uri(operand) ? parse_daos_uri(operand).prefix() : "";
}

std::optional<std::string> misread_path(const std::string& typed) {
  const std::string first = typed.substr(0, typed.find('/'));
  const bool starts_with_home = first == "~" || (first.starts_with('~') && first != typed);
  const bool has_user = first.find(':') != std::string::npos && first.find('@') < first.find(':');
  const bool starts_with_host = first.ends_with(':') || has_user;
  if (is_daos_uri(typed) || !(starts_with_home || starts_with_host)) return std::nullopt;
  if (File::working_directory(Exit::usage).target_of(first)) return std::nullopt;
  return starts_with_home ? "the shell has not expanded the ~, so write $HOME"
                          : "datastage takes no HOST: or URL, but paths that each node sees";
}

std::unique_ptr<Source> open_source(const std::string& prefix, const std::optional<std::string>& ticket) {
  if (!is_daos_uri(prefix)) return posix_source();
  return daos_source(parse_daos_uri(prefix), ticket);
}

}  // namespace datastage
