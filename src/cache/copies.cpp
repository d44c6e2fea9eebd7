#include "datastage/cache/copies.hpp"

#include <fmt/core.h>

#include <array>
#include <ctime>
#include <map>

namespace datastage {
namespace {

bool is_own_state(const std::string& path) try {
  return static_cast<bool>(open_own_state(path));
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return false;
}

std::vector<std::string> names_if_listable(const std::string& directory) try {
  return File{joined(directory, ""), O_PATH | O_DIRECTORY, Exit::destination}.names();
} catch (const Error& error) {
  if (!is_out_of_reach(error.code())) throw;
  return {};
}

}  // namespace

std::vector<Target> find_states_in(const std::string& directory, const std::string& shown) {
  constexpr std::size_t long_name_bytes = 200;
  const std::vector<std::string> names = names_if_listable(directory);
  std::map<std::string, std::string_view, std::less<>> long_names;  // By stem.
  for (const std::string& name : names) {
    if (name.size() > long_name_bytes) long_names.emplace(short_stem_for(name), name);
  }

  std::vector<Target> states = find_states_at(directory, shown);
  const auto add = [&](std::string_view tree_name, const std::string& state) {
    if (is_own_state(state))
      states.push_back({joined(directory, tree_name), entry_path(shown, tree_name), state});
  };
  for (const std::string& name : names) {
    const std::string path = joined(directory, name);
    if (const auto stem = stem_of_state(name); stem && is_proper_name(*stem)) {
      const auto long_name = long_names.find(*stem);
      add(long_name == long_names.end() ? *stem : long_name->second, path);
    } else if (own_status(path).value_or(Status{}).kind == Kind::directory) {
      add(name, state_directory_inside(path));
    }
  }
  return states;
}

std::vector<Target> find_states_at(const std::string& path, const std::string& shown) {
  std::vector<Target> states;
  const std::string usual = state_directory_of(path);
  if (is_own_state(usual)) states.push_back({path, shown, usual});
  const std::string inside = state_directory_inside(path);
  const bool is_directory = own_status(path).value_or(Status{}).kind == Kind::directory;
  if (inside != usual && is_directory && is_own_state(inside)) states.push_back({path, shown, inside});
  return states;
}

// Every good run writes a new record, even if it moves nothing.
std::optional<Timestamp> last_use_of(const Target& copy) {
  std::optional<Timestamp> latest;
  for (const char* name :
       {state_name::record, state_name::pending, state_name::partial, state_name::salvage}) {
    const auto status = own_status(joined(copy.state, name));
    if (status && (!latest || *latest < status->mtime)) latest = status->mtime;
  }
  return latest;
}

std::string format_minute(std::int64_t seconds) {
  const std::time_t time = seconds;
  std::tm local{};
  localtime_r(&time, &local);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %R", &local)};
}

std::optional<Timestamp> progress_of_run_at(const Target& copy) try {
  const File state = open_own_state(copy.state);
  return state ? progress_of_run_in(state) : std::nullopt;
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return std::nullopt;
}

Room room_taken_in_state(const Target& copy, std::string_view name) try {
  const File state = open_own_state(copy.state);
  return room_taken_by({state, std::string{name}});
} catch (const Error& error) {
  if (!is_out_of_reach(error.code())) throw;
  return {};
}

std::string CopySources::encode() const {
  std::string text = fmt::format("{}{}{}{}", is_share ? "share" : "all", '\0', count, '\0');
  for (const std::string& source : first) text += source + '\0';
  return text;
}

CopySources CopySources::decode(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, nul);
  if (fields.size() < 2) return {};
  return {{fields.begin() + 2, fields.end()}, parse_number(fields[1]).value_or(0), fields[0] == "share"};
}

CopySources sources_of(const Target& copy) {
  const std::string in_record = joined(state_name::record, state_name::sources);
  const bool has_record = own_status(joined(copy.state, state_name::record)).has_value();
  const std::string path =
      joined(copy.state, has_record ? in_record : joined(state_name::partial, in_record));
  if (const auto text = try_read(path)) return CopySources::decode(*text);

  // Earlier releases noted the source only where DEST had not said whether it was to be the copy.
  const std::string copy_of = try_read(joined(copy.state, state_name::copy_of)).value_or("");
  if (copy_of.empty()) return {};
  return {{copy_of.substr(0, copy_of.find('\0'))}, 1};
}

}  // namespace datastage
