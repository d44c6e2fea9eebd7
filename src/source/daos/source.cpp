#include "datastage/source/daos/source.hpp"

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "datastage/source/daos/container.hpp"
#include "datastage/source/daos/lister.hpp"
#include "datastage/source/daos/resolver.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

class DaosFile final : public SourceFile {
 public:
  DaosFile(const DaosContainer& container, DaosEntry entry)
      : container_{container}, entry_{std::move(entry)} {}

  std::size_t read(std::span<std::byte> into, std::uint64_t offset) override {
    return container_.read(entry_, into, offset);
  }

  bool ends_at(std::uint64_t /*size*/) override { return true; }  // DAOS takes the size from the data.

  // A file's size and mtime take a query to all its targets, so callers that wait together share one.
  // It must have begun after they asked, or it could miss a change to the bytes they have just read.
  Status status() override {
    const std::uint64_t begun_before = queries_begun_;
    const std::lock_guard lock{mutex_};
    if (latest_query_ <= begun_before) {
      const std::uint64_t query = ++queries_begun_;
      latest_ = container_.status(entry_);
      latest_query_ = query;
    }
    return latest_;
  }

  std::vector<Range> data_ranges(std::uint64_t size) override {
    return {{0, size}};
  }  // An array hides its holes.

 private:
  const DaosContainer& container_;
  DaosEntry entry_;
  std::atomic<std::uint64_t> queries_begun_{0};
  std::mutex mutex_;
  std::uint64_t latest_query_ = 0;
  Status latest_;
};

/// The inodes of the files that the walk has found on this rank, each kept until the file is read. Threads
/// may share it.
class DaosInodeCache {
 public:
  void keep(const std::string& path, const DfsInode& inode) {
    const std::lock_guard lock{mutex_};
    // Those that other ranks read are never taken.
    if (inodes_.size() == most_inodes) inodes_.clear();
    inodes_[path] = inode;
  }

  [[nodiscard]] std::optional<DfsInode> take(const std::string& path) {
    const std::lock_guard lock{mutex_};
    const auto kept = inodes_.extract(path);
    if (!kept) return std::nullopt;
    return kept.mapped();
  }

 private:
  static constexpr std::size_t most_inodes = 32768;

  std::mutex mutex_;
  std::unordered_map<std::string, DfsInode> inodes_;
};

class DaosSource final : public Source, BatchReader {
 public:
  DaosSource(const DaosUri& uri, const std::optional<std::string>& ticket) : container_{uri, ticket} {}

  [[nodiscard]] std::string prefix() const override { return container_.connection().prefix(); }
  [[nodiscard]] bool is_mounted() const override { return false; }
  std::string ticket() override { return container_.ticket(); }

  Status status(const std::string& path) override { return container_.status(resolver_.find(path)); }

  // Replacing or removing a file empties its object, so the check after the read shows that too.
  Status quick_status(const std::string& path) override {
    const DaosEntry entry = resolver_.find(path);
    const Status status = container_.status(entry);
    if (status.kind == Kind::file) inodes_.keep(path, entry.inode);
    return status;
  }

  VolumeTraits volume(const std::string& /*path*/, const Status& /*status*/) override { return {}; }
  std::string acl(const std::string& /*path*/) override { return {}; }
  [[nodiscard]] bool enforces_modes() const override { return false; }

  std::string read_link(const std::string& path) override {
    return container_.read_link(*resolver_.directory(std::string{parent_of(path)}), name_of(path));
  }

  void list(const std::string& directory, const std::function<void(std::string_view)>& visit) override {
    lister_.list(*resolver_.directory(directory), visit);
  }

  // The container's ACL, checked on connecting, decides who reads. DAOS does not enforce mode bits.
  void check_readable(const std::string& /*path*/, const Status& /*status*/) override {}

  // There is no page cache on this path, so every read is direct.
  std::unique_ptr<SourceFile> open(const std::string& path, Caching /*caching*/) override {
    DaosEntry entry = resolver_.find(path);
    container_.require_file(entry);
    return std::make_unique<DaosFile>(container_, std::move(entry));
  }

  BatchReader* batch_reader() override { return this; }

 private:
  void read(std::span<Read> reads) override {
    std::vector<std::optional<DfsInode>> kept;
    std::vector<DaosContainer::Name> unknown;
    for (const Read& read : reads) {
      if (kept.emplace_back(inodes_.take(read.path))) continue;
      unknown.push_back({resolver_.directory(std::string{parent_of(read.path)}), read.path});
    }
    const std::vector<DfsInode> found = container_.look_up_all(unknown);

    std::vector<DfsInode> inodes;
    auto next_found = found.begin();
    for (const auto& inode : kept) inodes.push_back(inode ? *inode : *next_found++);
    container_.read_all(inodes, reads);
  }

  DaosContainer container_;
  DaosResolver resolver_{container_};
  DaosLister lister_{container_};
  DaosInodeCache inodes_;
};

}  // namespace

std::unique_ptr<Source> daos_source(const DaosUri& uri, const std::optional<std::string>& ticket) {
  return std::make_unique<DaosSource>(uri, ticket);
}

}  // namespace datastage
