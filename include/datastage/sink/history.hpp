#pragma once

#include "datastage/model/operand_table.hpp"
#include "datastage/sink/block_log.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/sink/rewrite.hpp"
#include "datastage/sink/workspace.hpp"

namespace datastage {

/// Beside the tree in `partial`: the exact files in whose place that tree has rewritten ones.
inline constexpr const char* originals_name = "originals";

/// All that earlier runs have left about a tree: the record of the last good one, the records of those that
/// failed while they published, and unfinished files. It changes nothing. Threads may share it.
class History {
 public:
  /// Whose the partial tree is, if there is one.
  enum class Partial : std::uint8_t { of_earlier_run, of_this_run };

  History() = default;
  /// For one of `lanes` lanes.
  History(const Workspace& workspace, const OperandTable& operands, std::size_t lane, std::size_t lanes,
          Partial partial);

  /// Visits this lane's part of the rows. A path may come more than once. Returns false if the tree's own
  /// record is damaged.
  [[nodiscard]] bool for_each_row(const VisitRow& visit) const;
  /// Visits digests, the latest first, and stops between two logs once `has_enough` says so.
  void for_each_block(const std::function<void(const BlockDigest&)>& visit,
                      const std::function<bool()>& has_enough) const;
  /// How --relocate has changed those of a lane's entries, guests included, that are in `published` now.
  [[nodiscard]] Rewrites find_rewrites(const Manifest& entries, TreeCursor published) const;

  [[nodiscard]] bool has_unfinished_runs() const { return !unfinished_.empty(); }
  /// The tree of the latest unfinished run that has a regular file at `path`.
  [[nodiscard]] std::optional<TreeCursor> unfinished_tree_with(std::string_view path) const;

 private:
  struct Record {
    File directory;
    std::string added_prefix;    ///< Where that record's tree lies within this one, if it does.
    std::string removed_prefix;  ///< Where this tree lies within that record's, if it does.

    /// One of its paths as a path of this tree, if that holds it.
    [[nodiscard]] std::optional<std::string> translate(std::string_view path) const;
  };

  void add_records(const File& state, const std::string& added_prefix, const std::string& removed_prefix);
  void add_records_of_other_tree(const std::string& state, const std::string& added_prefix,
                                 const std::string& removed_prefix);

  std::size_t lane_ = 0;
  std::size_t lanes_ = 1;
  std::vector<Record> records_;
  std::vector<File> unfinished_;  ///< What unfinished runs have left, the latest first.
};

}  // namespace datastage
