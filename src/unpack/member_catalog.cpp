#include "datastage/unpack/member_catalog.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "datastage/schedule/lanes.hpp"
#include "datastage/unpack/stream.hpp"

namespace datastage {
namespace {

/// Collective over the world.
void complete_contents(Engine& engine, Archives& archives, CatalogObserver* observer) {
  Job& job = engine.job();
  archives.recall_contents(job, engine.workspace());
  std::vector<Archive*> unknown;
  for (Archive& archive : archives.of_this_lane()) {
    if (!archive.contents.is_complete) unknown.push_back(&archive);
  }
  if (job.cluster().world.any(!unknown.empty())) {
    Exchange& exchange = observer != nullptr ? observer->exchange() : engine.connect_lane();
    job.clock().enter(engine.options().action == Action::verify ? PhaseId::verify : PhaseId::move);
    stream_archives(engine, exchange, archives, unknown,
                    observer != nullptr ? observer->begin_unpacking(archives) : nullptr);
    if (observer == nullptr) exchange.transport->close();
  }
  job.step([&] {
    for (Archive& archive : archives.of_this_lane()) archives.save_complete_log(engine.workspace(), archive);
  });
}

/// Collects the entries of one lane, by their paths.
class MemberEntries {
 public:
  MemberEntries(const Cluster& cluster, const Archives& archives) : cluster_{cluster}, archives_{archives} {}

  void describe(const Archive& archive, std::uint32_t number, std::string& out) {
    const Entry& file = archives_.file_of(archive);
    const MemberList& members = archive.contents.members;
    const Member& member = members[number];
    if (!archives_.rules().selects(file, member)) return;
    if (member.kind == Kind::special) {
      if (cluster_.is_on_first_node())
        skipped.add(fmt::format("skipping the special file {} in {}", quote(member.path.substr(1)),
                                archives_.shown(archive)));
      return;
    }
    if (cluster_.is_on_first_node()) archives_.rules().note_if_narrowed(file, member, narrowed);

    const Entry entry = archives_.rules().entry_of(file, members, number);
    std::string bytes;
    entry.append_to(bytes, member.path, member.kind == Kind::link ? member.link_text : "",
                    members[members.original_of(number)].sparse_blocks);
    pack(out, lane_of_path(member.path, cluster_.lanes), member.is_implied, bytes);
    digest = digest_of(member.path, digest + entry.version.state);
  }

  void hear(Unpacker& unpack) {
    std::size_t lane = 0;
    bool is_implied = false;
    std::string_view bytes;
    unpack(lane, is_implied, bytes);
    if (lane == cluster_.lane.index()) (is_implied ? implied_ : listed_) += bytes;
  }

  /// A directory that some archive lists counts before one that another only implies.
  [[nodiscard]] Manifest finish(const Target& target) try {
    Manifest entries{{std::move(listed_)}};
    if (lane_of_path("", cluster_.lanes) == cluster_.lane.index())
      archives_.rules().implied_root(archives_.files()[0], own_status(target.path)).append_to(implied_, "");

    std::string further;
    for_each_entry(implied_, [&](const Entry& entry) {
      const auto listed = entries.find(entry.path());
      if (!listed || entries[*listed].kind != Kind::directory) further += entry.bytes();
    });
    entries.replace([](const Entry& /*entry*/) { return false; }, {std::move(further)});
    return entries;
  } catch (const Error& error) {
    throw Error{Exit::source, fmt::format("cannot unpack these archives together: {}", error.what())};
  }

  Problems skipped;
  Problems narrowed{1};
  Digest digest = 0;  ///< Of all that this lane has described.

 private:
  const Cluster& cluster_;
  const Archives& archives_;
  std::string listed_;
  std::string implied_;
};

/// Finds a share's files and their extents by path, guests included.
class CarriedFiles {
 public:
  explicit CarriedFiles(const Share& share) : entries_{share.entries} {
    for (std::uint32_t guest = entries_.owned(); guest < entries_.size(); ++guest)
      guests_[entries_[guest].path()] = guest;
    for (const Extent& extent : share.extents) by_entry_.push_back(&extent);
    std::ranges::stable_sort(by_entry_, {}, &Extent::entry);
  }

  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view path) const {
    const auto guest = guests_.find(path);
    return guest == guests_.end() ? entries_.find(path) : guest->second;
  }

  [[nodiscard]] std::span<const Extent* const> extents_of(std::uint32_t entry) const {
    return {std::ranges::lower_bound(by_entry_, entry, {}, &Extent::entry),
            std::ranges::upper_bound(by_entry_, entry, {}, &Extent::entry)};
  }

 private:
  const Manifest& entries_;
  std::map<std::string_view, std::uint32_t> guests_;
  std::vector<const Extent*> by_entry_;
};

/// Picks those of the extents from the digests of all the entry's blocks with data.
std::vector<Digest> digests_of(const Entry& entry, std::span<const Extent* const> extents,
                               std::span<const Digest> all) {
  std::vector<Digest> digests;
  auto extent = extents.begin();
  entry.for_each_data_range([&](Range blocks) {
    for (; extent != extents.end() && (*extent)->first_block < blocks.end; ++extent)
      std::ranges::copy(all.subspan((*extent)->first_block - blocks.begin, (*extent)->blocks),
                        std::back_inserter(digests));
    all = all.subspan(blocks.size());
  });
  return digests;
}

}  // namespace

Catalog catalog_members(Engine& engine, Archives& archives, CatalogObserver* observer) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  complete_contents(engine, archives, observer);

  MemberEntries members{cluster, archives};
  archives.tell_all_lanes(job, std::bind_front(&MemberEntries::describe, &members),
                          std::bind_front(&MemberEntries::hear, &members));
  if (!cluster.world.all(cluster.lane_comm->is_same_everywhere(members.digest)))
    job.refuse({Exit::transport,
                "the nodes have unpacked different members from the same archives; try again with -f"});

  members.skipped.combine(cluster.world);
  members.narrowed.combine(cluster.world);
  if (members.skipped.count() > 0) job.inform(members.skipped.lines("datastage: warning: "));
  if (members.narrowed.count() > 0 && engine.options().action != Action::verify)
    job.inform(narrower_warning(members.narrowed));

  Manifest entries;
  job.step([&] { entries = members.finish(engine.workspace().target()); });
  regroup_hard_links(job, entries);
  return catalog_of(cluster, std::move(entries));
}

void for_each_file_note(Job& job, const Archives& archives, const UnpackedFiles* files, const Share& share,
                        const std::function<void(const FileNote&)>& visit) {
  const UnpackedFile unwritten;
  const auto describe = [&](const Archive& archive, std::uint32_t number, std::string& out) {
    const MemberList& members = archive.contents.members;
    const Member& original = members[members.original_of(number)];
    const UnpackedFile* const file =
        files != nullptr ? files->find(archive, members.original_of(number)) : &unwritten;
    if (original.size == 0 || file == nullptr) return;
    pack(out, members[number].path, archives.file_of(archive).operand, original.version().state,
         as_text(std::span{original.digests}), file->aside, file->stamp, file->mode, file->is_sealed);
  };

  const CarriedFiles carried{share};
  const auto hear = [&](Unpacker& unpack) {
    FileNote note;
    std::uint32_t operand = 0;
    Digest state = 0;
    std::string_view digests;
    UnpackedFile& file = note.unpacked;
    unpack(note.path, operand, state, digests, file.aside, file.stamp, file.mode, file.is_sealed);

    const auto index = carried.find(note.path);
    if (index && share.entries[*index].operand == operand && share.entries.has_content(*index)) {
      const Entry& entry = share.entries[*index];
      if (entry.version.state != state) {
        throw Error{Exit::source,
                    fmt::format("the archive holds other bytes for {} than when it was last read; "
                                "try again with -f",
                                quote(note.path.substr(1)))};
      }
      note.entry = index;
      note.extents = carried.extents_of(*index);
      note.digests = digests_of(entry, note.extents, values_in<Digest>(digests));
    }
    visit(note);
  };
  archives.tell_all_lanes(job, describe, hear);
}

}  // namespace datastage
