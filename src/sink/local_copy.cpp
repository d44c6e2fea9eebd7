#include "datastage/sink/local_copy.hpp"

#include "datastage/engine/source_reader.hpp"
#include "datastage/sink/attributes.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {

void for_each_published(ThreadPool& threads, const Workspace& workspace, std::size_t count,
                        const VisitIndex& visit, std::size_t longest_run) {
  const std::size_t run = std::clamp<std::size_t>(count / 32, 1, longest_run);
  threads.for_runs(count, run, [&](std::size_t begin, std::size_t end) {
    TreeCursor published = workspace.published();
    for (std::size_t index = begin; index < end; ++index) {
      threads.check_cancelled();
      visit(static_cast<std::uint32_t>(index), published);
    }
  });
}

EntryMatch compare_entry(const Manifest& entries, std::uint32_t index, TreeCursor& published) {
  const Entry& entry = entries[index];
  const auto found = published.status(entry.path());
  if (!found) return {Mismatch::missing};
  if (found->kind != entry.kind) return {Mismatch::kind, *found};
  if (entry.kind == Kind::link) {
    const Place place = published.at(entry.path());
    std::string text = place.directory.read_link(place.name);
    if (text != entry.detail()) return {Mismatch::link_text, *found, std::move(text)};
  }
  if (entry.kind == Kind::file && found->size != entry.size) return {Mismatch::size, *found};
  if (const std::uint32_t first = entries.first_name(index); first != index) {
    const auto other = published.status(entries[first].path());
    return {other && other->inode == found->inode ? Mismatch::none : Mismatch::hard_link, *found};
  }
  if (entry.kind != Kind::directory && !is_stored_form_of(found->mtime, entry.mtime())) {
    return {Mismatch::mtime, *found};
  }
  return {entry.kind == Kind::link || has_permissions(*found, entry.permissions()) ? Mismatch::none
                                                                                   : Mismatch::mode,
          *found};
}

bool holes_are_zero(const Entry& entry, TreeCursor& published) {
  const File copy = published.open(entry.path(), O_RDONLY | O_DIRECT);
  std::vector<Range> in_source;
  entry.for_each_data_range([&](Range blocks) { in_source.push_back(blocks); });
  for (const Range& blocks : blocks_covering(copy.data_ranges(entry.size))) {
    for (std::uint64_t block = blocks.begin; block < blocks.end; ++block) {
      const auto data = std::ranges::upper_bound(in_source, block, {}, &Range::end);
      if (data != in_source.end() && data->begin <= block) continue;
      const auto content = read_copy(copy, entry.bytes_of({block, block + 1}), thread_scratch(block_bytes));
      if (std::ranges::any_of(content, [](std::byte byte) { return byte != std::byte{}; })) return false;
    }
  }
  return true;
}

}  // namespace datastage
