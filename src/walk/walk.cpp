#include "datastage/walk/walk.hpp"

#include <fmt/core.h>

#include <numeric>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::size_t entry_blob_bytes = 1_MiB;

void pack_folder(std::string& out, const Spot& folder) {
  pack(out, folder.operand, folder.staged, folder.detours.size());
  for (const Detour& detour : folder.detours) pack(out, detour.staged, detour.from, detour.real);
}

Spot unpack_folder(Unpacker& unpack) {
  Spot folder;
  std::size_t detours = 0;
  unpack(folder.operand, folder.staged, detours);
  folder.detours.resize(detours);
  for (Detour& detour : folder.detours) unpack(detour.staged, detour.from, detour.real);
  return folder;
}

/// One rank's part of a walk. A batch is a folder and a few of its names, packed: one thread's task.
class Walker {
 public:
  Walker(ThreadPool& threads, Inspector& inspector) : threads_{threads}, inspector_{inspector} {}

  void inspect_operands(std::size_t count) {
    threads_.for_each(count, [&](std::size_t operand) {
      Findings findings;
      inspector_.inspect_operand(static_cast<std::uint32_t>(operand), findings);
      keep(std::move(findings));
    });
  }

  void list_folders() {
    const std::deque<Spot> folders = std::exchange(folders_, {});
    threads_.for_each(folders.size(), [&](std::size_t index) { list(folders[index]); });
  }

  /// Collective over `comm`. Numbers the batches of all ranks, and gives each walker an equal run of them.
  /// Returns false if there are none.
  bool deal(Comm& comm, const std::vector<int>& walkers) {
    const auto me = std::ranges::find(walkers, comm.rank()) - walkers.begin();
    std::vector<std::uint64_t> counts(walkers.size() + 1);
    counts[me] = batches_.size();
    counts.back() = names_;
    comm.reduce(counts, Reduce::sum);
    if (counts.back() > max_entries) {
      throw Error{Exit::usage,
                  fmt::format("the source has more than {} entries; stage it in parts", max_entries)};
    }
    const std::uint64_t total = std::reduce(counts.begin(), counts.end() - 1);
    if (total == 0) return false;

    std::vector<std::string> parts(comm.size());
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
    threads_.for_each(batches.size(), [&](std::size_t index) {
      Unpacker unpack{batches[index]};
      const Spot folder = unpack_folder(unpack);
      std::string_view names;
      unpack(names);
      Findings findings;
      for (const std::string_view name : split(names, "/")) inspector_.inspect(folder, name, findings);
      keep(std::move(findings));
    });
  }

  std::deque<std::string> take_entries() { return std::move(entries_); }

 private:
  void list(const Spot& folder) {
    std::deque<std::string> batches;
    std::string names;
    std::uint64_t count = 0;
    std::uint64_t in_batch = 0;
    const auto end_batch = [&] {
      if (std::exchange(in_batch, 0) == 0) return;
      pack_folder(batches.emplace_back(), folder);
      pack(batches.back(), std::exchange(names, {}));
    };
    inspector_.list(folder, [&](std::string_view name) {
      threads_.check_cancelled();
      names.append(name).push_back('/');
      // Short batches keep many threads busy on a small directory; long ones cost less on a large one.
      if (++in_batch >= std::clamp<std::uint64_t>(++count / 16, 2, 64)) end_batch();
    });
    end_batch();

    const std::lock_guard lock{mutex_};
    names_ += count;
    std::ranges::move(batches, std::back_inserter(batches_));
  }

  void keep(Findings findings) {
    const std::lock_guard lock{mutex_};
    if (entries_.empty() || entries_.back().size() + findings.entries.size() > entry_blob_bytes) {
      entries_.emplace_back().reserve(entry_blob_bytes);
    }
    entries_.back() += findings.entries;
    std::ranges::move(findings.folders, std::back_inserter(folders_));
  }

  ThreadPool& threads_;
  Inspector& inspector_;
  std::mutex mutex_;
  std::deque<Spot> folders_;
  std::deque<std::string> batches_;
  std::vector<std::string> dealt_;
  std::deque<std::string> entries_;
  std::uint64_t names_ = 0;
};

}  // namespace

std::deque<std::string> walk(Comm& comm, const std::vector<int>& walkers, const RunStep& step,
                             ThreadPool& threads, Inspector& inspector, std::size_t operand_count) {
  Walker walker{threads, inspector};
  step([&] {
    if (comm.rank() == walkers.front()) walker.inspect_operands(operand_count);
    walker.list_folders();
  });
  while (walker.deal(comm, walkers)) {
    step([&] {
      walker.inspect_batches();
      walker.list_folders();
    });
  }
  inspector.errors.combine(comm);
  inspector.warnings.combine(comm);
  return walker.take_entries();
}

Error unreadable(const Problems& errors) {
  if (errors.count() == 1) return {Exit::source, errors.lines("")};
  return {Exit::source, fmt::format("{} entries cannot be read:\n{}", errors.count(), errors.lines("  "))};
}

}  // namespace datastage
