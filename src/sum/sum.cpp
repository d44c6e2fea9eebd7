#include "datastage/sum/sum.hpp"

#include <fmt/core.h>

#include "datastage/model/manifest.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t summed_bytes = 1_GiB;
constexpr std::size_t lines_per_batch = 65536;

struct SumLine {
  std::string shown;
  std::string path;
  Status expected;
  Range bytes;
  std::string digest;  ///< Empty if the file could not be read.
};

class Summer {
 public:
  Summer(const SumOptions& options, const Dataset& dataset, ThreadPool& threads, Problems& errors)
      : options_{options}, dataset_{dataset}, threads_{threads}, errors_{errors} {}

  /// A link that staging would keep stands for the file that it leads to, as in fastmd5.
  void add(const Entry& entry) {
    Resolved file{source_path(dataset_.operands, entry),
                  Status{.kind = entry.kind, .size = entry.size, .mtime = entry.mtime()}};
    if (entry.kind == Kind::link && options_.source.links != Links::keep_all) {
      file = resolve(*dataset_.source, "/", file.path);
    }
    if (!file.status || file.status->kind != Kind::file) return;
    const std::uint64_t size = file.status->size;
    for (std::uint64_t begin = 0; begin == 0 || begin < size; begin += summed_bytes) {
      lines_.push_back({typed_path(dataset_.operands, entry),
                        file.path,
                        *file.status,
                        {begin, std::min(begin + summed_bytes, size)}});
    }
    if (lines_.size() >= lines_per_batch) flush();
  }

  void flush() {
    threads_.for_each(lines_.size(), [&](std::size_t index) {
      try {
        lines_[index].digest = checksum(lines_[index]);
      } catch (const Error& error) {
        errors_.add(error.what());
      }
    });
    for (const SumLine& line : std::exchange(lines_, {})) {
      if (line.digest.empty()) continue;
      fmt::print("{}\t{}\t{}\t{}\n", escaped(line.shown), line.bytes.begin, line.bytes.size(), line.digest);
    }
  }

 private:
  // Buffered: the kernel reads ahead while this thread hashes, and a short buffer stays in the CPU's cache.
  [[nodiscard]] std::string checksum(const SumLine& line) const {
    const auto file = dataset_.source->open(line.path, Caching::buffered);
    const auto sum = options_.make_checksum();
    std::uint64_t done = 0;
    for (std::uint64_t at = line.bytes.begin; at < line.bytes.end; at += options_.read_bytes) {
      const auto buffer = thread_scratch(std::min(options_.read_bytes, line.bytes.end - at));
      const std::size_t count = file->read(buffer, at);
      sum->add(buffer.first(count));
      done += count;
    }
    require_unchanged(*file, line.shown, line.expected.size, line.expected.mtime, done == line.bytes.size());
    return sum->hex();
  }

  const SumOptions& options_;
  const Dataset& dataset_;
  ThreadPool& threads_;
  Problems& errors_;
  std::vector<SumLine> lines_;
};

}  // namespace

void print_sums(const SumOptions& options) {
  ThreadPool threads{options.threads};
  Dataset dataset = open_dataset(options.source, threads);
  // Operands are not merged here, so each gets a place of its own, which also sorts them as they were typed.
  for (std::size_t index = 0; index < dataset.operands.size(); ++index) {
    dataset.operands[index].staged = fmt::format("/{:010}", index);
  }
  const Selection selection{options.source.excludes, std::move(dataset.listed)};
  Inspector inspector{*dataset.source, dataset.operands, selection, {.links = options.source.links}};
  const Manifest entries{walk(
      *solo_comm(), {0}, [](const auto& work) { work(); }, threads, inspector, dataset.operands.size())};
  if (inspector.warnings.count() > 0) say(inspector.warnings.lines("datastage-sum: warning: "));

  Summer summer{options, dataset, threads, inspector.errors};
  for (std::uint32_t index = 0; index < entries.size(); ++index) summer.add(entries[index]);
  summer.flush();
  if (std::fflush(stdout) != 0) throw io_error(Exit::destination, "write to", "standard output");
  if (inspector.errors.count() > 0) throw unreadable(inspector.errors);
}

}  // namespace datastage
