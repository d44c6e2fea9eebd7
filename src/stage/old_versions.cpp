#include "datastage/stage/old_versions.hpp"

#include <fmt/core.h>

#include <map>

#include "datastage/sink/unchanged.hpp"

namespace datastage {

bool OldVersions::is_unsettled(std::uint32_t index) const {
  const bool is_file = store_.entries()[index].kind == Kind::file && store_.found[index].kind == Kind::file;
  const std::uint32_t first = store_.entries().first_name(index);
  const bool may_differ = store_.states.is_comparable(first) && !store_.states.is_proven(first);
  return is_file && store_.share().is_wanted(index) && (store_.states.is_rebuilt(index) || may_differ);
}

// Each lane reads all rows, because other lanes may have written those of its entries.
std::vector<OldVersions::OldFile> OldVersions::read_rows_of_unsettled() const {
  std::map<std::uint32_t, Row> rows;
  for (std::uint32_t index = 0; index < store_.entries().owned(); ++index) {
    if (is_unsettled(index)) rows.emplace(index, Row{});
  }
  if (rows.empty()) return {};
  for (const File& record : open_records(store_.workspace().state())) {
    (void)read_rows(record, 0, 1, [&](const Row& row, std::string_view path) {
      const auto index = store_.entries().find(path);
      const auto known = index ? rows.find(*index) : rows.end();
      if (known != rows.end() && store_.found[*index].stamp.may_be_same_file(row.stamp)) known->second = row;
    });
  }
  std::vector<OldFile> files;
  for (const auto& [index, row] : rows) files.push_back({index, row});
  return files;
}

// A row of version 1 does not know the source's version, so there the mtime has to tell.
bool OldVersions::has_other_source(const OldFile& file) const {
  if (file.row.version.state != 0)
    return file.row.version.state != store_.entries()[file.index].version.state;
  return store_.found[store_.entries().first_name(file.index)].mismatch == Mismatch::mtime;
}

void OldVersions::find() {
  const Manifest& entries = store_.entries();
  std::vector<OldFile> files = read_rows_of_unsettled();
  store_.for_each(files.size(), [&](std::uint32_t at, TreeCursor& published) {
    OldFile& file = files[at];
    const std::string_view path = entries[file.index].path();
    file.found = published.status(path).value_or(Status{});
    file.is_as_recorded = seems_unchanged(file.row, path, file.found, published);
  });

  for (const OldFile& file : files) {
    const bool is_rebuilt = store_.states.is_rebuilt(file.index);
    if (!is_rebuilt && file.is_as_recorded && !has_other_source(file)) continue;
    const bool is_suspect = !is_rebuilt && entries.has_content(file.index);
    if (is_suspect) suspected_.add(entries[file.index]);
    const bool has_foreign_names = store_.found[entries.first_name(file.index)].has_foreign_names;
    if (!file.is_as_recorded || !file.row.has(Row::written) || has_foreign_names) continue;
    if (is_suspect) suspected_and_removable_.add(entries[file.index]);
    removable_ =
        removable_.plus({file.found.allocated_bytes / file.found.names, file.found.names == 1 ? 1U : 0U});
    removable_files_.push_back(file);
  }
}

void OldVersions::remove(Job& job, bool on_this_node) {
  const Cluster& cluster = job.cluster();
  if (!cluster.world.any(on_this_node)) return;
  if (cluster.world.is_root()) {
    say(fmt::format(
        "datastage: removing the old version of {} first, on the nodes where the new one does not fit "
        "beside it",
        store_.shown("")));
  }
  job.step([&] {
    store_.for_each(on_this_node ? removable_files_.size() : 0, [&](std::uint32_t at, TreeCursor& published) {
      const OldFile& file = removable_files_[at];
      const std::string_view path = store_.entries()[file.index].path();
      const auto status = published.status(path);
      if (!status || !is_unchanged(file.row, path, *status, published)) return;
      remove_entry(published.at(path), Kind::file);
      store_.states.mark_rebuilt(store_.entries().first_name(file.index));
    });
  });
  store_.states.reconcile(*cluster.node_comm);
  for (const Extent& extent : store_.share().extents) {
    if (!on_this_node || !store_.states.is_rebuilt(extent.entry)) continue;
    for (std::uint64_t block = extent.index; block < extent.index + extent.blocks; ++block) {
      if (store_.blocks.held(block) == Held::published) store_.blocks.set_held(block, Held::nowhere);
    }
  }
}

}  // namespace datastage
