#include "datastage/topology/library_settings.hpp"

#include <dlfcn.h>
#include <fnmatch.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <vector>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// In order of precedence.
using ConfigFiles = std::vector<std::filesystem::path>;

constexpr std::string_view open_mpi_prefix = "OMPI_MCA_";

std::optional<std::filesystem::path> directory_of_symbol(const char* name) {
  Dl_info library{};
  const void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr || dladdr(address, &library) == 0) return std::nullopt;
  return std::filesystem::path{library.dli_fname}.parent_path();
}

/// Profilers replace MPI_Init, but PMPI_Init is always the library's own.
std::optional<std::filesystem::path> mpi_directory() { return directory_of_symbol("PMPI_Init"); }

/// A distribution's packages keep their configuration in /etc, and other installations beside their lib.
bool is_distributions(const std::optional<std::filesystem::path>& directory) {
  return !directory || directory->string().starts_with("/usr/lib") || directory->string().starts_with("/lib");
}

void add_file_in(ConfigFiles& files, const char* directory_variable, const char* name) {
  if (const auto directory = environment(directory_variable)) files.emplace_back(*directory + "/" + name);
}

ConfigFiles ucx_files() {
  ConfigFiles files{"ucx.conf"};
  add_file_in(files, "UCX_CONFIG_DIR", "ucx.conf");
  add_file_in(files, "HOME", "ucx.conf");
  const auto directory = ucx_directory();
  if (is_distributions(directory)) {
    files.emplace_back("/etc/ucx/ucx.conf");
  } else {
    files.push_back(*directory / "../etc/ucx/ucx.conf");
    files.push_back(*directory / "../etc/ucx.conf");  // Older releases look here.
  }
  return files;
}

ConfigFiles open_mpi_files() {
  const std::string named = environment("OMPI_MCA_mca_base_param_files").value_or("");
  const std::vector<std::string_view> names = split(named, ",");
  ConfigFiles files{names.begin(), names.end()};
  if (!files.empty()) return files;

  ConfigFiles directories;
  add_file_in(directories, "OPAL_SYSCONFDIR", "");
  const auto directory = mpi_directory();
  if (is_distributions(directory)) {
    directories.insert(directories.end(), {"/etc/openmpi", "/etc/openmpi-x86_64", "/etc/openmpi-aarch64"});
  } else {
    directories.push_back(*directory / "../etc");
  }
  for (const auto& etc : directories) files.push_back(etc / "openmpi-mca-params-override.conf");
  add_file_in(files, "HOME", ".openmpi/mca-params.conf");
  for (const auto& etc : directories) files.push_back(etc / "openmpi-mca-params.conf");
  return files;
}

ConfigFiles nccl_files() {
  ConfigFiles files;
  if (const auto named = environment("NCCL_CONF_FILE")) {
    files.emplace_back(*named);
  } else {
    add_file_in(files, "HOME", ".nccl.conf");
  }
  files.emplace_back("/etc/nccl.conf");
  return files;
}

struct ConfigText {
  std::string file;
  std::string text;
};

/// Each library's files are read once, since every rank of a large job looks for them on shared storage.
const std::vector<ConfigText>& texts_of(ConfigFiles (*list_files)()) {
  static std::mutex mutex;
  static std::map<ConfigFiles (*)(), std::vector<ConfigText>> known;
  const std::lock_guard lock{mutex};
  const auto [entry, is_new] = known.try_emplace(list_files);
  if (!is_new) return entry->second;
  for (const auto& file : list_files()) {
    if (const auto text = try_read(file)) entry->second.push_back({file.lexically_normal(), *text});
  }
  return entry->second;
}

std::optional<Setting> setting_in(ConfigFiles (*list_files)(), const std::string& name,
                                  std::string_view key) {
  for (const auto& [file, text] : texts_of(list_files)) {
    if (const auto value = configured_value(text, key)) return Setting{name, *value, file};
  }
  return std::nullopt;
}

bool excludes_this_machine(std::string_view key, const std::string& pattern) {
  if (key == "CPU vendor" || key == "CPU model") return true;
  if (key != "Product name") return false;
  const std::string product = read_attribute("/sys/devices/virtual/dmi/id/product_name");
  return fnmatch(pattern.c_str(), product.c_str(), FNM_CASEFOLD) != 0;
}

}  // namespace

std::string Setting::text() const {
  return escaped(name + "=" + value + (file.empty() ? "" : " (" + file + ")"));
}

std::optional<Setting> library_setting(const std::string& name) {
  if (const auto value = environment(name.c_str())) return Setting{name, *value};
  if (name.starts_with("UCX_")) return setting_in(ucx_files, name, name);
  if (name.starts_with("NCCL_")) return setting_in(nccl_files, name, name);
  if (!name.starts_with(open_mpi_prefix)) return std::nullopt;
  return setting_in(open_mpi_files, name, name.substr(open_mpi_prefix.size()));
}

std::string library_value(const std::string& name) { return library_setting(name).value_or(Setting{}).value; }

std::optional<std::filesystem::path> ucx_directory() {
  if (auto loaded = directory_of_symbol("ucp_get_version")) return loaded;
  // Open MPI loads UCX only as it starts.
  const std::string library_path = environment("LD_LIBRARY_PATH").value_or("");
  const std::vector<std::string_view> listed = split(library_path, ":");
  std::vector<std::filesystem::path> candidates{listed.begin(), listed.end()};
  if (const auto mpi = mpi_directory()) {
    candidates.push_back(*mpi);
    if (is_distributions(mpi)) candidates.emplace_back("/usr/lib64");
  }
  for (const auto& directory : candidates) {
    if (access((directory / "libucp.so.0").c_str(), F_OK) == 0) return directory;
  }
  return std::nullopt;
}

std::optional<std::string> configured_value(std::string_view text, std::string_view key) {
  std::optional<std::string> found;
  bool is_for_others = false;
  for (const std::string_view line : split(text, "\n")) {
    if (trimmed(line).starts_with('[')) is_for_others = false;
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos || is_for_others) continue;
    const std::string_view name = trimmed(line.substr(0, equals));
    const std::string value{trimmed(line.substr(equals + 1))};
    is_for_others = excludes_this_machine(name, value);
    if (name == key && !value.empty()) found = value;
  }
  return found;
}

}  // namespace datastage
