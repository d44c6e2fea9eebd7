#include "datastage/cache/recorded_tree.hpp"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "datastage/sink/unchanged.hpp"

namespace datastage {
namespace {

constexpr std::size_t rows_per_batch = 1U << 16U;

/// Adds up a Stock. Threads may share it.
class StockCounter {
 public:
  /// Several records can have rows about one entry.
  explicit StockCounter(bool has_repeats) : has_repeats_{has_repeats} {}

  void add(const Row& row, std::string_view path, const std::optional<Status>& found, bool is_as_recorded) {
    const std::lock_guard lock{mutex_};
    stock.content += digest_of(packed(row.kind, row.size, row.content), digest_of(path));
    stock.lacks_entries |= !found;
    if (!found) return;
    // What was there already and proved equal may be another user's, and has no stamp to go by.
    stock.has_changed_entries |= !is_as_recorded && (row.has(Row::written) || found->kind != row.kind ||
                                                     (row.kind == Kind::file && !is_untouched(row, *found)));
    if (found->kind == Kind::file && is_first(counted_, path)) {
      ++stock.files;
      stock.bytes += found->size;
    }
    if (is_as_recorded && row.has(Row::written) && is_first(credited_, path)) credit(*found);
  }

  Stock stock;

 private:
  static bool is_untouched(const Row& row, const Status& found) {
    return row.stamp.change == 0 ? found.size == row.size : stamp_of(found) == row.stamp;
  }

  bool is_first(std::unordered_set<Digest>& seen, std::string_view path) const {
    return !has_repeats_ || seen.insert(digest_of(path)).second;
  }

  /// A file gives its room back only with its last name.
  void credit(const Status& found) {
    if (found.kind != Kind::directory) ++stock.removable_files;
    if (found.kind == Kind::file && found.names > 1 && ++names_seen_[found.inode] < found.names) return;
    stock.removable = stock.removable.plus({found.kind == Kind::file ? found.allocated_bytes : 0, 1});
  }

  const bool has_repeats_;
  std::mutex mutex_;
  std::unordered_set<Digest> counted_;
  std::unordered_set<Digest> credited_;
  std::unordered_map<std::uint64_t, std::uint64_t> names_seen_;  ///< By inode.
};

}  // namespace

RecordedTree::RecordedTree(const Workspace& workspace, ThreadPool& threads,
                           std::function<void()> between_batches)
    : workspace_{workspace},
      threads_{threads},
      between_batches_{std::move(between_batches)},
      records_{open_records(workspace.state())} {
  const std::string& root = workspace.target().path;
  if (records_.empty() || own_status(root).value_or(Status{}).kind != Kind::directory) return;
  try {
    File{root, O_PATH | O_DIRECTORY | O_NOFOLLOW, Exit::destination}.list([&](std::string_view name) {
      const auto stem = stem_of_state(name);
      if (stem && open_own_state(joined(root, name))) other_copies_.insert(joined("", *stem));
    });
  } catch (const Error& error) {
    if (!is_out_of_reach(error.code())) throw;
  }
  // A source may itself hold copies with their state, and those are then part of this copy.
  if (other_copies_.empty()) return;
  (void)for_each(
      [&](const Row& /*row*/, std::string_view path) {
        const auto stem = parent_of(path).empty() ? stem_of_state(name_of(path)) : std::nullopt;
        if (stem) other_copies_.erase(joined("", *stem));
        return false;
      },
      {});
}

void RecordedTree::visit_batch(const std::vector<Recorded>& batch, const Visit& visit) const {
  if (between_batches_) between_batches_();
  // Long runs keep the threads in different directories, whose locks they would otherwise wait for.
  const std::size_t per_thread = std::max<std::size_t>(16, divide_up(batch.size(), threads_.max_threads()));
  threads_.for_runs(batch.size(), per_thread, [&](std::size_t begin, std::size_t end) {
    TreeCursor tree = workspace_.published();
    for (std::size_t at = begin; at < end; ++at) visit(batch[at], tree);
  });
}

bool RecordedTree::for_each(const Accept& accept, const Visit& visit) const {
  bool is_whole = true;
  std::vector<Recorded> batch;
  // read_rows() takes some errors for those of the record, so the others must go around it.
  struct Failed {
    Error error;
  };
  const auto add = [&](const Row& row, std::string_view path) {
    if (other_copies_.contains(path.substr(0, path.find('/', 1))) || !accept(row, path)) return;
    batch.push_back({row, std::string{path}});
    if (batch.size() < rows_per_batch) return;
    try {
      visit_batch(std::exchange(batch, {}), visit);
    } catch (const Error& error) {
      throw Failed{error};
    }
  };
  try {
    for (const File& record : records_) {
      // A kill can leave half of a pending record, but only once the final one has all of its rows.
      const bool is_final = name_of(record.path()) == state_name::record;
      if (!read_rows(record, 0, 1, add) && is_final) is_whole = false;
    }
  } catch (const Failed& failed) {
    throw Error{failed.error};
  }
  visit_batch(batch, visit);
  return is_whole;
}

bool RecordedTree::is_readable() const {
  return for_each([](const Row& /*row*/, std::string_view /*path*/) { return false; }, {});
}

Stock RecordedTree::take_stock() const {
  StockCounter counter{records_.size() > 1};
  const auto count = [&](const Recorded& entry, TreeCursor& tree) {
    const auto found = tree.status(entry.path);
    counter.add(entry.row, entry.path, found, found && seems_unchanged(entry.row, entry.path, *found, tree));
  };
  const bool is_whole = for_each([](const Row& /*row*/, std::string_view /*path*/) { return true; }, count);
  counter.stock.is_readable = is_whole;
  counter.stock.is_published = records_.size() == 1 && workspace_.state().status_of(state_name::record);
  return counter.stock;
}

RecordedTree::Removed RecordedTree::remove_files(std::size_t lane, std::size_t lanes) const {
  std::atomic<std::uint64_t> files = 0;
  std::atomic<std::uint64_t> bytes = 0;
  const auto is_own = [&](const Row& row, std::string_view path) {
    return row.has(Row::written) && row.kind != Kind::directory && digest_of(parent_of(path)) % lanes == lane;
  };
  (void)for_each(is_own, [&](const Recorded& entry, TreeCursor& tree) {
    threads_.check_cancelled();
    const auto found = tree.status(entry.path);
    if (!found || !is_unchanged(entry.row, entry.path, *found, tree)) return;
    if (!remove_entry(tree.at(entry.path), found->kind) || found->kind != Kind::file) return;
    ++files;
    bytes += found->size;
  });
  return {files, bytes};
}

void RecordedTree::remove_directories() const {
  std::map<std::int64_t, std::vector<Recorded>, std::greater<>> by_depth;
  const auto collect = [&](const Row& row, std::string_view path) {
    if (row.has(Row::written) && row.kind == Kind::directory) {
      by_depth[std::ranges::count(path, '/')].push_back({row, std::string{path}});
    }
    return false;
  };
  (void)for_each(collect, {});
  for (const auto& level : by_depth) {
    visit_batch(level.second, [](const Recorded& entry, TreeCursor& tree) {
      const auto found = tree.status(entry.path);
      if (!found || found->is_mount_point || !is_unchanged(entry.row, entry.path, *found, tree)) return;
      remove_entry(tree.at(entry.path), Kind::directory);
    });
  }
}

bool has_recorded_entry(const Target& copy, std::string_view path) {
  bool is_found = false;
  for (const File& record : open_records(open_own_state(copy.state))) {
    (void)read_rows(record, 0, 1,
                    [&](const Row& /*row*/, std::string_view other) { is_found |= other == path; });
  }
  return is_found;
}

bool finish_removal(Workspace& workspace, const RecordedTree& tree, bool keeps_meaning) {
  const Target& copy = workspace.target();
  tree.remove_directories();
  workspace.dissolve(keeps_meaning && own_status(copy.path));
  const auto root = own_status(copy.path);
  if (!root || root->kind != Kind::directory) return root.has_value();
  return File{copy.path, O_PATH | O_DIRECTORY | O_NOFOLLOW, Exit::destination}.has_names();
}

}  // namespace datastage
