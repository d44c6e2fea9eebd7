#include "datastage/sink/publish.hpp"
#include "datastage/stage/staging.hpp"
#include "datastage/stage/withdrawn.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// Seals the files that were written in parts, and gives files their further names.
void complete_files(const Staging& staging) {
  const Manifest& entries = staging.share().entries;
  const std::vector<Standing>& standings = staging.holdings.standings;
  const auto complete = [&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file || is_published(standings[index])) return;
    if (const std::uint32_t first = entries.first_name(index); first != index) {
      const EntryActivity activity{"link", staging.workspace.target(), entry.path()};
      TreeCursor partial = staging.partial.cursor();
      staging.partial.link((is_published(standings[first]) ? published : partial).at(entries[first].path()),
                           entry);
    } else if (standings[index] == Standing::resumed || entry.size > block_bytes) {
      staging.partial.seal(entry);
    }
  };
  staging.for_each_owned(complete, 1024);
}

/// Gives published directories their mode and mtime, which renames have disturbed, and retouches files.
/// Returns the directories whose mode would bar the way to the others, packed: those must come last.
std::string set_final_attributes(const Staging& staging) {
  std::mutex mutex;
  std::string closed;
  staging.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = staging.share().entries[index];
    if (entry.kind != Kind::directory && staging.holdings.standings[index] != Standing::retouch) return;
    const EntryActivity activity{"set the mode of", staging.workspace.target(), entry.path()};
    const Place place = published.at(entry.path());
    const Status found = place.directory.status_of(place.name).value_or(Status{});
    try {
      if (!is_truncation_of(found.mtime, entry.mtime())) set_mtime(place, entry.mtime());
      if (entry.kind == Kind::directory && (entry.mode & S_IXUSR) == 0) {
        const std::lock_guard lock{mutex};
        pack(closed, entry.path(), entry.mode);
      } else if (found.mode != entry.mode) {
        set_mode(place, entry.mode);
      }
    } catch (const Error& error) {
      // The root may be a scratch directory that the administrator made and owns.
      if (error.code() != EPERM || !entry.path().empty()) throw;
    }
  });
  return closed;
}

void close_directories(const Workspace& workspace, const std::vector<std::string>& parts) {
  std::vector<std::pair<std::string_view, std::uint16_t>> closed;
  for (const std::string& part : parts) {
    for (Unpacker unpack{part}; !unpack.empty();) {
      auto& [path, mode] = closed.emplace_back();
      unpack(path, mode);
    }
  }
  std::ranges::sort(closed, std::greater{});
  for (const auto& [path, mode] : closed) {
    const EntryActivity activity{"set the mode of", workspace.target(), path};
    TreeCursor published = workspace.published();
    set_mode(published.at(path), mode);
  }
}

}  // namespace

void finish(const Staging& staging) {
  Job& job = staging.job;
  const Cluster& cluster = job.cluster();
  const Catalog& catalog = staging.catalog;
  job.step([&] {
    complete_files(staging);
    if (!cluster.carries()) return;
    write_record(staging.partial.directory(), cluster.local_rank,
                 {static_cast<std::uint32_t>(cluster.lanes), catalog.request, catalog.listing}, catalog.share,
                 staging.holdings.digests);
  });
  std::vector<Listed> withdrawn = find_withdrawn(job, catalog, staging.record);
  job.step([&] {
    if (cluster.leads()) staging.partial.sync();
  });

  // Every node has every byte on its disk.
  std::vector<std::string_view> removed;
  job.step([&] {
    if (!cluster.leads()) return;
    removed = publish(staging.workspace, staging.partial, std::move(withdrawn), job.threads());
  });
  report_withdrawn(job, staging.workspace.target(), "removed", removed);
  std::string closed;
  job.step([&] { closed = set_final_attributes(staging); });
  const std::vector<std::string> closed_by_lane = cluster.crew->all_gather(closed);
  job.step([&] {
    if (!cluster.leads()) return;
    close_directories(staging.workspace, closed_by_lane);
    seal_record(staging.workspace);
    staging.workspace.clean_up();
  });
}

}  // namespace datastage
