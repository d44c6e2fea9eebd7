#include "datastage/sink/publish.hpp"
#include "datastage/stage/staging.hpp"
#include "datastage/sys/activity.hpp"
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
      TreeCursor partial = staging.partial.cursor();
      staging.partial.link((is_published(standings[first]) ? published : partial).at(entries[first].path()),
                           entry);
    } else if (standings[index] == Standing::resumed || entry.size > block_bytes) {
      staging.partial.seal(entry);
    }
  };
  staging.for_each_owned(complete, std::clamp<std::size_t>(entries.owned() / 32, 1, 1024));
}

/// Collective over the crew. What the same command staged last time, but the source no longer has. Without
/// removing it, nodes that kept a copy would differ from those that did not.
std::vector<Listed> find_withdrawn(const Staging& staging) {
  const Record& record = staging.record;
  std::vector<std::uint64_t> still_there;
  const bool changed = record.state() == Record::State::valid &&
                       record.stamp().request == staging.catalog.request &&
                       record.stamp().listing != staging.catalog.listing;
  std::size_t number = 0;
  staging.job.step([&] {
    if (!changed) return;
    record.for_each_listed([&](const Listed& listed) {
      if (number % 64 == 0) still_there.push_back(0);
      if (staging.share().entries.find(listed.path)) still_there.back() |= std::uint64_t{1} << number % 64;
      ++number;
    });
  });
  std::vector<Listed> withdrawn;
  if (!changed) return withdrawn;
  staging.job.cluster().crew->reduce(still_there, Reduce::bit_or);
  if (!staging.job.cluster().leads()) return withdrawn;
  number = 0;
  record.for_each_listed([&](const Listed& listed) {
    if ((still_there[number / 64] >> number % 64 & 1U) == 0 && !listed.path.empty())
      withdrawn.push_back(listed);
    ++number;
  });
  return withdrawn;
}

/// Gives published directories their mode and mtime, which renames have disturbed, and retouches files.
/// Returns the directories whose mode would bar the way to the others, packed: those must come last.
std::string set_final_attributes(const Staging& staging) {
  std::mutex mutex;
  std::string closed;
  staging.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = staging.share().entries[index];
    if (entry.kind != Kind::directory && staging.holdings.standings[index] != Standing::retouch) return;
    const Activity activity{"set the mode of", entry.path()};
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
    write_record(open_directory(staging.partial.directory(), state_name::record), cluster.local_rank,
                 {static_cast<std::uint32_t>(cluster.lanes), catalog.request, catalog.listing}, catalog.share,
                 staging.holdings.digests);
  });
  std::vector<Listed> withdrawn = find_withdrawn(staging);
  job.step([&] {
    if (cluster.leads()) staging.partial.sync();
  });

  // Every node has every byte on its disk.
  job.step([&] {
    if (!cluster.leads()) return;
    remove_withdrawn(staging.workspace, std::move(withdrawn));
    publish(staging.workspace, staging.partial);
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
