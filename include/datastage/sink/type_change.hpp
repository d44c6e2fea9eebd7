#pragma once

#include <mutex>

#include "datastage/sink/record.hpp"
#include "datastage/sink/workspace.hpp"

namespace datastage {

/// cp replaces no directory by a file, nor a file by a directory. datastage does, where that loses nothing
/// but what it staged itself or what any newer version would overwrite. Threads may share it.
class TypeChanges {
 public:
  TypeChanges(const Workspace& workspace, const Record& record) : workspace_{workspace}, record_{record} {}

  /// Throws Error unless `entry` may replace what was `found` at its path.
  void require_harmless(const Entry& entry, const Status& found, bool is_operand);

 private:
  [[nodiscard]] bool was_staged(std::string_view path, const Status& found);
  /// Something in that directory or below it, but no directory, that no run staged.
  [[nodiscard]] std::optional<std::string> find_foreign(const std::string& path, TreeCursor& published);

  const Workspace& workspace_;
  const Record& record_;
  std::once_flag loaded_;
  std::vector<Listed> staged_;  ///< By path. Few runs need it.
};

}  // namespace datastage
