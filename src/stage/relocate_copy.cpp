#include "datastage/stage/relocate_copy.hpp"

#include "datastage/relocate/relocation.hpp"
#include "datastage/sink/history.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

OwnedEntry entry_of_copy(const Entry& entry, const Rewrite& rewrite) {
  if (entry.kind == Kind::link) return {entry, entry.path(), {}, text_of_copy(entry, &rewrite)};
  Entry header = entry;
  header.sparse = false;
  header.size = size_of_copy(entry, &rewrite);
  return {header, entry.path(), {}};
}

/// Makes one lane's relocated entries in the partial tree. Threads may share it.
class Rewriter {
 public:
  Rewriter(Store& store, const PartialTree& partial) : store_{store}, partial_{partial} {}

  Original open_original(std::uint32_t index, TreeCursor& published) const {
    const std::string_view path = store_.entries()[index].path();
    if (store_.states.is_rebuilt(index)) return {partial_.cursor().open(path, O_RDONLY)};
    return {published.open(path, O_RDONLY), store_.published_rewrite(index)};
  }

  /// Without edits, it restores the exact entry.
  void rewrite(std::uint32_t index, Edits edits, TreeCursor& published) {
    const Entry& entry = store_.entries()[index];
    Rewrite rewrite{std::move(edits)};
    const OwnedEntry copy = entry_of_copy(entry, rewrite);
    if (entry.kind == Kind::link) {
      if (store_.states.is_rebuilt(index)) remove_entry(partial_.place_of(entry), Kind::link);
      partial_.create(*copy);
    } else {
      const Original original = open_original(index, published);
      if (store_.states.is_rebuilt(index)) set_aside(entry);
      rewrite.content = write_file(*copy, edited(original.content(entry), rewrite.edits));
    }

    const auto status = partial_.place_of(entry).status();
    ensure(status.has_value(), "a rewritten entry is in the partial tree");
    FoundCopy& found = store_.found[index];
    found.note_made(status.value_or(Status{}));
    found.content = rewrite.content;
    rewrite.identity = found.stamp.identity;
    store_.states.mark_rebuilt(index);
    const std::lock_guard lock{mutex_};
    if (!rewrite.edits.empty()) store_.partial_rewrites.add(index, std::move(rewrite));
  }

 private:
  /// Moves the exact file to where the next run looks for it first, should this one fail.
  void set_aside(const Entry& entry) const {
    const std::string path = originals_name + std::string{entry.path()};
    for (std::size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1))
      make_directory(partial_.directory(), path.substr(0, slash), S_IRWXU);
    move_entry(partial_.place_of(entry), {partial_.directory(), path});
  }

  /// Returns the content's digest, as in Row.
  Digest write_file(const Entry& entry, const Content& content) const {
    constexpr std::uint64_t part_bytes = blocks_per_local_read * block_bytes;
    partial_.create(entry);
    Digest digest = 0;
    for (std::uint64_t offset = 0; offset < entry.size; offset += part_bytes) {
      const std::string part = content.read(offset, part_bytes);
      ensure(part.size() == std::min(part_bytes, entry.size - offset),
             "edits fit the file that they are for");
      const auto bytes = std::as_bytes(std::span{part});
      for_each_block(bytes, [&](std::size_t nth, auto block) {
        digest += content_term(entry.size, offset / block_bytes + nth, digest_of(block));
      });
      const auto padded = thread_scratch(entry.is_small() ? part.size() : round_up(part.size(), page_bytes));
      std::ranges::fill(padded.subspan(bytes.size()), std::byte{});
      std::ranges::copy(bytes, padded.begin());
      partial_.write_part(entry, padded, offset, true);
    }
    if (entry.size > 0) partial_.seal(entry);
    return digest;
  }

  Store& store_;
  const PartialTree& partial_;
  std::mutex mutex_;
};

void rewrite_entries(Store& store, Rewriter& rewriter, const Relocation& relocation) {
  const auto rewrite_if_due = [&](std::uint32_t index, TreeCursor& published) {
    const bool is_first_name = store.entries().first_name(index) == index;
    if (!store.share().is_wanted(index) || !is_first_name) return;
    const Rewrite* present = store.states.is_rebuilt(index) ? nullptr : store.published_rewrite(index);
    if (relocation.is_done(index, present)) return;
    const auto edits = relocation.edits.find(index);
    rewriter.rewrite(index, edits == relocation.edits.end() ? Edits{} : edits->second, published);
  };
  store.for_each_owned(rewrite_if_due, 16);
}

}  // namespace

void relocate_copy(Job& job, const Dataset& dataset, Store& store, const PartialTree* partial) {
  std::optional<Rewriter> rewriter;
  OpenOriginal open;
  if (partial != nullptr)
    open = std::bind_front(&Rewriter::open_original, &rewriter.emplace(store, *partial));
  const Relocation relocation = find_relocation(job, dataset, store, open);
  job.step([&] {
    if (rewriter) rewrite_entries(store, *rewriter, relocation);
  });
  store.states.reconcile(*job.cluster().node_comm);

  Problems warnings;
  for (const std::string& warning : relocation.warnings) warnings.add(warning);
  warnings.combine_first_node(job.cluster());
  if (warnings.count() > 0) job.inform(warnings.lines("datastage: warning: "));
}

}  // namespace datastage
