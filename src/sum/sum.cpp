#include "datastage/sum/sum.hpp"

#include <fmt/core.h>

#include <map>

#include "datastage/model/manifest.hpp"
#include "datastage/sum/stall_guard.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/walk/open_dataset.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t summed_bytes = 1_GiB;
constexpr std::size_t names_per_flush = 65536;

/// Up to a GiB of a file.
struct SummedPart {
  std::string path;
  std::uint64_t size = 0;
  Digest state = 0;
  Range bytes;
  std::string digest;  ///< Empty if the file could not be read.
};

/// Shared by the names of a hard-linked file.
using SummedFile = std::shared_ptr<std::vector<SummedPart>>;

struct SummedName {
  std::string shown;
  SummedFile parts;
};

class Summer {
 public:
  Summer(const SumOptions& options, const Dataset& dataset, ThreadPool& threads, Problems& errors)
      : options_{options}, dataset_{dataset}, threads_{threads}, errors_{errors} {}

  /// A link that staging would keep stands for the file that it leads to, as in fastmd5.
  void add(const Manifest& entries, std::uint32_t index) {
    const Entry& entry = entries[index];
    SummedPart file{source_path(dataset_.operands, entry), entry.size, entry.version.state};
    if (entry.kind == Kind::link && options_.source.links != Links::keep_all) {
      const Resolved target = resolve(*dataset_.source, "/", file.path);
      if (!target.status || target.status->kind != Kind::file) return;
      file = {target.path, target.status->size,
              state_of(dataset_.source->prefix() + target.path, *target.status)};
    } else if (entry.kind != Kind::file) {
      return;
    }

    const std::uint32_t first = entries.first_name(index);
    const auto parts = first == index ? queue_parts(file) : hard_linked_.at(first);
    if (entry.link_group != 0) hard_linked_.emplace(first, parts);
    names_.push_back({typed_path(dataset_.operands, entry), parts});
    if (names_.size() >= names_per_flush) flush();
  }

  void flush() {
    const std::vector<SummedPart*> unread = std::exchange(unread_, {});
    threads_.for_each(unread.size(), [&](std::size_t index) {
      try {
        unread[index]->digest = checksum(*unread[index]);
      } catch (const Error& error) {
        errors_.add(error.what());
      }
    });
    for (const SummedName& name : std::exchange(names_, {})) {
      for (const SummedPart& part : *name.parts) {
        if (part.digest.empty()) continue;
        fmt::print("{}\t{}\t{}\t{}\n", escaped(name.shown), part.bytes.begin, part.bytes.size(), part.digest);
      }
    }
  }

 private:
  SummedFile queue_parts(const SummedPart& file) {
    auto parts = std::make_shared<std::vector<SummedPart>>();
    for (std::uint64_t begin = 0; begin == 0 || begin < file.size; begin += summed_bytes) {
      parts->emplace_back(file).bytes = {begin, std::min(begin + summed_bytes, file.size)};
    }
    for (SummedPart& part : *parts) unread_.push_back(&part);
    return parts;
  }

  // Buffered: the kernel reads ahead while this thread hashes, and a short buffer stays in the CPU's cache.
  [[nodiscard]] std::string checksum(const SummedPart& part) const {
    const auto file = dataset_.source->open(part.path, Caching::buffered);
    const auto sum = options_.make_checksum();
    std::uint64_t done = 0;
    for (std::uint64_t at = part.bytes.begin; at < part.bytes.end; at += options_.read_bytes) {
      const auto buffer = thread_scratch(std::min(options_.read_bytes, part.bytes.end - at));
      const std::size_t count = file->read(buffer, at);
      sum->add(buffer.first(count));
      done += count;
    }
    require_unchanged(*file, dataset_.source->prefix() + part.path, part.state, part.size, part.bytes, done);
    return sum->hex();
  }

  const SumOptions& options_;
  const Dataset& dataset_;
  ThreadPool& threads_;
  Problems& errors_;
  std::vector<SummedName> names_;
  std::vector<SummedPart*> unread_;
  std::map<std::uint32_t, SummedFile> hard_linked_;  ///< By the index of the first name.
};

}  // namespace

void print_sums(const SumOptions& options) {
  const StallGuard guard{options.timeout};
  ThreadPool threads{options.threads};
  const Cluster cluster{solo_network(), Layout{.hosts = {""}, .node_of_rank = {NodeId{0}}}};
  const Walkers walkers{cluster, threads, [](const auto& work) { work(); }};
  const Dataset dataset = open_dataset(walkers, options.source, open_source, Placement::apart);
  Inspector inspector{dataset, {.links = options.source.links}};
  const Manifest entries{walk(walkers, inspector, [](const Entry& /*entry*/) { return 0; })};
  if (inspector.warnings.count() > 0) say(inspector.warnings.lines("datastage-sum: warning: "));

  Summer summer{options, dataset, threads, inspector.errors};
  for (std::uint32_t index = 0; index < entries.size(); ++index) summer.add(entries, index);
  summer.flush();
  if (std::fflush(stdout) != 0) throw io_error(Exit::destination, "write to", "standard output");
  if (inspector.errors.count() > 0) throw unreadable(inspector.errors);
}

}  // namespace datastage
