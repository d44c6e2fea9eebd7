#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sink/room.hpp"
#include "datastage/stage/leftover.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// The files of a node's copy that one lane is going to replace, or probably is.
///
/// A file that keeps its size is replaced only if it turns out to differ, and by then it is too late to make
/// room. It is a suspect unless it is the unchanged copy of the source's present version.
class OldVersions {
 public:
  explicit OldVersions(Store& store) : store_{store} {}

  /// It reads the records, and changes nothing.
  void find();

  /// What new versions of all suspects would take.
  [[nodiscard]] Room suspected() const { return suspected_; }
  /// The same for those that remove() removes, and which must then be written whatever they held.
  [[nodiscard]] Room suspected_and_removable() const { return suspected_and_removable_; }
  /// What remove() frees.
  [[nodiscard]] Room removable() const { return removable_; }

  /// Collective over the world. If `on_this_node`, removes those that datastage wrote and nobody has changed,
  /// and says so even with -q.
  void remove(Job& job, bool on_this_node);

 private:
  struct OldFile {
    std::uint32_t index = 0;
    Row row;
    Status found;
    bool is_as_recorded = false;
  };

  [[nodiscard]] bool is_unsettled(std::uint32_t index) const;
  [[nodiscard]] bool has_other_source(const OldFile& file) const;
  [[nodiscard]] std::vector<OldFile> read_rows_of_unsettled() const;

  Store& store_;
  std::vector<OldFile> removable_files_;
  Room suspected_;
  Room suspected_and_removable_;
  Room removable_;
};

}  // namespace datastage
