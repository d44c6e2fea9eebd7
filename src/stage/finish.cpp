#include <fmt/core.h>

#include "datastage/sink/publish.hpp"
#include "datastage/stage/staging.hpp"
#include "datastage/sys/bits.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/problems.hpp"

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

/// Whether the same command staged other paths last time. What the source has dropped since must go, or nodes
/// that kept a copy would differ from those that did not.
bool listing_has_changed(const Staging& staging) {
  const Record& record = staging.record;
  return record.state() == Record::State::valid && record.stamp().request == staging.catalog.request &&
         record.stamp().listing != staging.catalog.listing;
}

/// For each entry of the record, whether this lane owns it now.
Bits look_for_listed(const Staging& staging) {
  Bits owned;
  if (!listing_has_changed(staging)) return owned;
  staging.record.for_each_listed([&](const Listed& listed) {
    owned.push_back(listed.path.empty() || staging.share().entries.find(listed.path));
  });
  return owned;
}

/// Collective over the crew. The leader gets the entries of the record that no lane owns.
std::vector<Listed> find_withdrawn(const Staging& staging, Bits& owned) {
  std::vector<Listed> withdrawn;
  if (!listing_has_changed(staging)) return withdrawn;
  staging.job.cluster().crew->reduce(owned.words(), Reduce::bit_or);
  if (!staging.job.cluster().leads()) return withdrawn;
  std::size_t number = 0;
  staging.record.for_each_listed([&](const Listed& listed) {
    if (!owned[number++]) withdrawn.push_back(listed);
  });
  return withdrawn;
}

/// The first node speaks for all.
void report_removals(const Staging& staging, const std::vector<std::string_view>& removed) {
  Problems lines;
  for (const std::string_view path : removed) {
    lines.add(fmt::format("removed {}, which the source has dropped",
                          quote(staging.workspace.target().shown_path(path))));
  }
  if (lines.count() > 0) staging.job.inform(lines.lines("datastage: "));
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
  Bits still_there;
  job.step([&] {
    complete_files(staging);
    still_there = look_for_listed(staging);
    if (!cluster.carries()) return;
    write_record(staging.partial.directory(), cluster.local_rank,
                 {static_cast<std::uint32_t>(cluster.lanes), catalog.request, catalog.listing}, catalog.share,
                 staging.holdings.digests);
  });
  std::vector<Listed> withdrawn = find_withdrawn(staging, still_there);
  job.step([&] {
    if (cluster.leads()) staging.partial.sync();
  });

  // Every node has every byte on its disk.
  job.step([&] {
    if (!cluster.leads()) return;
    report_removals(staging,
                    publish(staging.workspace, staging.partial, std::move(withdrawn), job.threads()));
  });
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
