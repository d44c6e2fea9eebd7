#include "datastage/walk/walk.hpp"

#include <fmt/core.h>

#include <numeric>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::size_t entry_blob_bytes = 1_MiB;
/// How often a tree is walked if it changes meanwhile.
constexpr int most_walks = 3;

void pack_folder(std::string& out, const WalkPath& folder) {
  pack(out, folder.operand, folder.staged, folder.way, folder.reach, folder.followed_links.size());
  for (const FollowedLink& followed : folder.followed_links)
    pack(out, followed.staged, followed.from, followed.real);
}

WalkPath unpack_folder(Unpacker& unpack) {
  WalkPath folder;
  std::size_t followed_links = 0;
  unpack(folder.operand, folder.staged, folder.way, folder.reach, followed_links);
  folder.followed_links.resize(followed_links);
  for (FollowedLink& followed : folder.followed_links) unpack(followed.staged, followed.from, followed.real);
  return folder;
}

/// One rank's part of a walk. A batch is one thread's task: a folder and a few of its names, packed. A folder
/// that seemed empty makes a batch with no names, for another node to confirm.
class Walker {
 public:
  Walker(const Walkers& walkers, ThreadPool& threads, Inspector& inspector)
      : walkers_{walkers}, threads_{threads}, inspector_{inspector} {}

  void inspect_operands(std::size_t count) {
    threads_.for_each(count, [&](std::size_t operand) {
      Discoveries findings;
      inspector_.inspect_operand(static_cast<std::uint32_t>(operand), findings);
      keep(std::move(findings));
    });
  }

  void list_folders() {
    const std::deque<Directory> folders = std::exchange(folders_, {});
    threads_.for_each(folders.size(), [&](std::size_t index) { list(folders[index]); });
  }

  /// Collective over `comm`. Numbers the batches of all ranks, and gives each walker an equal run of them.
  /// Returns false if there are none.
  bool deal(Comm& comm) {
    const std::vector<int>& walkers = walkers_.ranks;
    const auto me = std::ranges::find(walkers, comm.rank()) - walkers.begin();
    std::vector<std::uint64_t> counts(walkers.size() + 2);
    const auto batch_counts = std::span{counts}.first(walkers.size());
    std::uint64_t& names = counts[walkers.size()];
    std::uint64_t& unconfirmed_bytes = counts.back();
    if (!batches_.empty()) batch_counts[me] = batches_.size();
    names = names_;
    unconfirmed_bytes = unconfirmed_.size();
    comm.reduce(counts, Reduce::sum);
    if (names > max_entries) {
      throw Error{Exit::usage,
                  fmt::format("the source has more than {} entries; stage it in parts", max_entries)};
    }
    const std::uint64_t total = std::reduce(batch_counts.begin(), batch_counts.end());
    if (total == 0 && unconfirmed_bytes == 0) return false;

    std::vector<std::string> parts(comm.size());
    if (walkers_.confirmer) parts[*walkers_.confirmer] = std::exchange(unconfirmed_, {});
    for (auto number = std::reduce(counts.begin(), counts.begin() + me); !batches_.empty(); ++number) {
      pack(parts[walkers[number * walkers.size() / total]], batches_.front());
      batches_.pop_front();
    }
    dealt_ = comm.all_to_all(std::move(parts));
    return true;
  }

  void inspect_batches() {
    const std::vector<std::string> dealt = std::exchange(dealt_, {});
    const std::vector<std::string_view> batches = unpack_texts(dealt);
    if (walkers_.confirmer) refresh_folders_of(batches);
    threads_.for_each(batches.size(), [&](std::size_t index) {
      Unpacker unpack{batches[index]};
      const WalkPath folder = unpack_folder(unpack);
      std::string_view names;
      unpack(names);
      if (names.empty()) {
        std::string_view host;
        unpack(host);
        return inspector_.confirm_empty(folder, host);
      }
      Discoveries findings;
      for (const std::string_view name : split(names, "/")) inspector_.inspect(folder, name, findings);
      keep(std::move(findings));
    });
  }

  /// Notes the directories whose names have changed since they were listed. An entry that was moved during
  /// the walk may have been seen in neither place.
  void find_changes(Problems& changes) {
    threads_.for_each(listed_.size(), [&](std::size_t index) {
      const auto& [folder, listing] = listed_[index];
      if (!inspector_.has_changed(folder, listing)) return;
      changes.add(fmt::format("{} keeps changing while it is listed; stage it once it is complete",
                              quote(inspector_.location_of(folder.spot))));
    });
  }

  std::deque<std::string> take_entries() { return std::move(entries_); }

 private:
  /// Another node may have listed them.
  void refresh_folders_of(std::span<const std::string_view> batches) {
    std::vector<WalkPath> folders;
    for (const std::string_view batch : batches) {
      Unpacker unpack{batch};
      WalkPath folder = unpack_folder(unpack);
      if (folders.empty() || folders.back().staged != folder.staged) folders.push_back(std::move(folder));
    }
    threads_.for_each(folders.size(), [&](std::size_t index) { inspector_.refresh(folders[index]); });
  }

  void list(const Directory& folder) {
    std::deque<std::string> batches;
    std::string names;
    std::uint64_t count = 0;
    std::uint64_t in_batch = 0;
    const auto end_batch = [&] {
      if (std::exchange(in_batch, 0) == 0) return;
      pack_folder(batches.emplace_back(), folder.spot);
      pack(batches.back(), std::exchange(names, {}));
    };
    const Listing listing = inspector_.list(folder.spot, [&](std::string_view name) {
      threads_.check_cancelled();
      names.append(name).push_back('/');
      // Short batches keep many threads busy on a small directory; long ones cost less on a large one.
      if (++in_batch >= std::clamp<std::uint64_t>(++count / 16, 2, 64)) end_batch();
    });
    end_batch();

    const std::lock_guard lock{mutex_};
    names_ += count;
    listed_.emplace_back(folder, listing);
    if (listing.is_empty && walkers_.confirmer) {
      std::string batch;
      pack_folder(batch, folder.spot);
      pack(batch, std::string_view{}, inspector_.host());
      pack(unconfirmed_, batch);
    }
    std::ranges::move(batches, std::back_inserter(batches_));
  }

  void keep(Discoveries findings) {
    const std::lock_guard lock{mutex_};
    if (entries_.empty() || entries_.back().size() + findings.entries.size() > entry_blob_bytes) {
      entries_.emplace_back().reserve(entry_blob_bytes);
    }
    entries_.back() += findings.entries;
    std::ranges::move(findings.folders, std::back_inserter(folders_));
  }

  const Walkers& walkers_;
  ThreadPool& threads_;
  Inspector& inspector_;
  std::mutex mutex_;
  std::deque<Directory> folders_;
  std::deque<std::pair<Directory, Listing>> listed_;
  std::string unconfirmed_;  ///< Batches for the confirmer.
  std::deque<std::string> batches_;
  std::vector<std::string> dealt_;
  std::deque<std::string> entries_;
  std::uint64_t names_ = 0;
};

}  // namespace

std::deque<std::string> walk(Comm& comm, const Walkers& walkers, const RunStep& step, ThreadPool& threads,
                             Inspector& inspector, std::size_t operand_count) {
  for (int walks = 1;; ++walks) {
    Walker walker{walkers, threads, inspector};
    step([&] {
      if (comm.rank() == walkers.ranks.front()) walker.inspect_operands(operand_count);
      walker.list_folders();
    });
    while (walker.deal(comm)) {
      step([&] {
        walker.inspect_batches();
        walker.list_folders();
      });
    }

    // A directory that could not be listed would be reported twice.
    Problems changes;
    if (comm.reduced(inspector.errors.count(), Reduce::sum) == 0) {
      step([&] { walker.find_changes(walks < most_walks ? changes : inspector.errors); });
    }
    const bool again = walks < most_walks && comm.reduced(changes.count(), Reduce::sum) > 0;
    for (Problems* problems : {&inspector.errors, &inspector.warnings, &inspector.narrowed}) {
      again ? problems->clear() : problems->combine(comm);
    }
    if (!again) return walker.take_entries();
  }
}

Error unreadable(const Problems& errors) {
  if (errors.count() == 1) return {Exit::source, errors.lines("")};
  return {Exit::source, fmt::format("{} entries cannot be read:\n{}", errors.count(), errors.lines("  "))};
}

}  // namespace datastage
