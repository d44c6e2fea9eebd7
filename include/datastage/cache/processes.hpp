#pragma once

#include <map>
#include <optional>
#include <string>

#include "datastage/sys/file.hpp"

// What /proc says about this node's other processes. It shows an ordinary user only their own.

namespace datastage {

/// For each regular file below `directory` that a process has open or mapped, such as "process 12 (python)".
[[nodiscard]] std::map<std::string, std::string> find_open_files(const std::string& directory);

/// A process that has locked the file with flock(2), in the same words.
[[nodiscard]] std::optional<std::string> find_flock_owner(const Status& file);

/// Whether some process was started with this variable, such as "SLURM_JOB_ID=12".
[[nodiscard]] bool has_process_with(const std::string& setting);

}  // namespace datastage
