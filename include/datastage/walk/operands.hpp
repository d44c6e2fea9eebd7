#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datastage/source/connect.hpp"
#include "datastage/sys/thread_pool.hpp"
#include "datastage/walk/inspector.hpp"

namespace datastage {

/// What the command line says about the source.
struct SourceOptions {
  std::vector<std::string> operands;
  bool recursive = false;
  Links links = Links::follow_outward;
  std::vector<std::string> excludes;
  std::optional<std::string> files_from;
};

/// The operands, looked up, and the way to their storage.
struct Dataset {
  std::unique_ptr<Source> source;
  std::vector<Operand> operands;
  std::optional<std::string> listed;  ///< For Selection.

  /// For the other ranks, which pass it to join_dataset().
  [[nodiscard]] std::string describe() const;
};

/// Throws Error if it cannot be found. `staged` is left empty.
[[nodiscard]] Operand look_up(Source& source, const std::string& typed, Links links);

/// Reads --files-from, connects and looks up the operands. Those that cannot be read are reported together.
[[nodiscard]] Dataset open_dataset(const SourceOptions& options, ThreadPool& threads, const OpenSource& open);
[[nodiscard]] Dataset join_dataset(std::string_view description, const OpenSource& open);

}  // namespace datastage
