#include "datastage/unpack/archives.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "datastage/catalog/catalog.hpp"
#include "datastage/sys/umask.hpp"
#include "datastage/walk/inspector.hpp"

namespace datastage {
namespace {

constexpr const char* log_directory = "archives";

/// How many bytes of descriptions a lane passes to the others at a time.
constexpr std::size_t described_bytes_per_turn = 4_MiB;

/// Collective over the world. The entries that copies of the archives would have, under their real paths.
std::string look_up_archives(Job& job, const Dataset& dataset, Audience reach) {
  std::vector<std::string> entries(dataset.operands.size());
  job.step([&] {
    if (!job.cluster().world.is_root()) return;
    Inspector inspector{dataset, {.trust_holes = false, .reach = reach}};
    job.threads().for_each(entries.size(), [&](std::size_t index) {
      const Operand operand = dataset.operands[static_cast<std::uint32_t>(index)];
      Discoveries found;
      inspector.inspect_operand(operand, found);
      for_each_entry(found.entries, [&](Entry entry) {
        if (entry.kind != Kind::file) throw changed_while_read(dataset.location_of(operand));
        if (entry.size == 0)
          throw Error{Exit::source, fmt::format("cannot unpack {}: it is empty", quote(operand.typed))};
        entry.link_group = 0;
        entry.append_to(entries[index], operand.real, operand.real);
      });
    });
    if (inspector.errors.count() > 0) throw unreadable(inspector.errors);
  });
  return job.cluster().world.broadcast(concatenated(entries));
}

/// Collective over the world. Rank 0's umask holds for all nodes.
MemberRules::Settings member_settings(Job& job, const Options& options, Audience reach) {
  MemberRules::Settings settings{.chmod = options.mode, .keeps_modes = geteuid() == 0, .reach = reach};
  Unpacker{job.cluster().world.broadcast(packed(starting_umask))}(settings.umask);
  return settings;
}

/// Greater for contents that save more work.
std::uint64_t fullness_of(const Contents& contents) {
  return contents.is_complete ? UINT32_MAX : contents.members.size();
}

}  // namespace

std::vector<std::size_t> deal_by_size(std::span<const std::uint64_t> sizes, std::size_t bins) {
  std::vector<std::size_t> largest_first(sizes.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](std::size_t index) { return sizes[index]; });

  std::vector<std::uint64_t> loads(bins);
  std::vector<std::size_t> bin_of(sizes.size());
  for (const std::size_t index : largest_first) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += sizes[index];
    bin_of[index] = lightest - loads.begin();
  }
  return bin_of;
}

Archives::Archives(Job& job, const Options& options, const Dataset& dataset, const Target& target)
    : options_{options},
      dataset_{dataset},
      reach_{reach_on_any_node(job, target)},
      packed_files_{look_up_archives(job, dataset, reach_)},
      rules_{dataset, member_settings(job, options, reach_)} {
  std::vector<std::uint64_t> sizes;
  for (std::uint32_t index = 0; index < files_.size(); ++index) sizes.push_back(files_[index].size);
  const std::vector<std::size_t> lanes = deal_by_size(sizes, job.cluster().lanes);
  for (std::uint32_t index = 0; index < files_.size(); ++index) {
    if (lanes[index] == job.cluster().lane.index()) own_.push_back({index});
  }
}

std::string Archives::shown(const Archive& archive) const {
  return quote(dataset_.operands[file_of(archive).operand].typed);
}

Share& Archives::new_share() { return shares_.emplace_back(Share{Manifest{{packed_files_}}}); }

std::string Archives::log_name(const Archive& archive) const {
  const std::string location = dataset_.location_of(dataset_.operands[file_of(archive).operand]);
  return fmt::format("{}/{:016x}", log_directory, digest_of(location, strip_components()));
}

File Archives::create_log(const Workspace& workspace, const Archive& archive) const {
  make_directory(workspace.state(), log_directory, S_IRWXU);
  return {workspace.state(), log_name(archive), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR};
}

void Archives::save_complete_log(const Workspace& workspace, Archive& archive) const {
  const SourceVersion version = file_of(archive).version;
  if (archive.is_logged || !workspace.is_writable() || !version.is_evidence()) return;
  File log = create_log(workspace, archive);
  log.append(to_log(archive.contents, version));
  log.close();
  archive.is_logged = true;
}

void Archives::recall_contents(Job& job, const Workspace& workspace) {
  const bool trusts_logs = !options_.force && options_.action != Action::verify && workspace.state();
  const auto recall = [&](std::size_t nth) {
    Archive& archive = own_[nth];
    const auto log = trusts_logs ? try_read(workspace.state().path_of(log_name(archive))) : std::nullopt;
    archive.contents = from_log(log.value_or(""), file_of(archive).version);
    archive.is_logged = archive.contents.is_complete;
    archive.members_written = archive.is_logged ? 0 : archive.contents.members.size();
  };
  job.step([&] { job.threads().for_each(own_.size(), recall); });
  share_contents(job);
}

void Archives::share_contents(Job& job) {
  Comm& lane = *job.cluster().lane_comm;
  // The greatest bid is that of the last node with the fullest contents.
  const auto own_bid = [&](std::size_t nth) { return fullness_of(own_[nth].contents) << 32U | lane.rank(); };
  std::vector<std::uint64_t> best;
  for (std::size_t nth = 0; nth < own_.size(); ++nth) best.push_back(own_bid(nth));
  std::vector<std::uint64_t> worst = best;
  lane.reduce(best, Reduce::max);
  lane.reduce(worst, Reduce::min);

  std::string logs;
  job.step([&] {
    for (std::size_t nth = 0; nth < own_.size(); ++nth) {
      const bool is_lacked = worst[nth] >> 32U < best[nth] >> 32U;
      if (is_lacked && own_bid(nth) == best[nth])
        pack(logs, nth, to_log(own_[nth].contents, file_of(own_[nth]).version));
    }
  });
  logs = lane.broadcast(concatenated(lane.gather(logs)));
  job.step([&] {
    for (Unpacker unpack{logs}; !unpack.empty();) {
      std::size_t nth = 0;
      std::string_view log;
      unpack(nth, log);
      Archive& archive = own_.at(nth);
      if (fullness_of(archive.contents) < best[nth] >> 32U)
        archive.contents = from_log(log, file_of(archive).version);
    }
  });
}

void Archives::tell_all_lanes(Job& job, const Describe& describe,
                              const std::function<void(Unpacker&)>& hear) const {
  auto archive = own_.begin();
  std::uint32_t number = 0;
  const auto next_page = [&] {
    std::string page;
    while (archive != own_.end() && page.size() < described_bytes_per_turn) {
      const MemberList& members = archive->contents.members;
      if (number == members.size()) {
        ++archive;
        number = 0;
        continue;
      }
      if (!members.is_replaced(number)) describe(*archive, number, page);
      ++number;
    }
    return page;
  };

  for (std::vector<std::string> pages;;) {
    std::string own_page;
    job.step([&] {
      for (const std::string& page : pages) {
        for (Unpacker unpack{page}; !unpack.empty();) hear(unpack);
      }
      own_page = next_page();
    });
    if (job.cluster().world.all(own_page.empty())) return;
    pages = job.cluster().node_comm->all_gather(own_page);
  }
}

}  // namespace datastage
