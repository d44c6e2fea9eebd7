#include "datastage/stage/entry_states.hpp"

#include "datastage/engine/striped_files.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {

void EntryStates::mark_proven(std::uint32_t entry) {
  ensure(share_.entries[entry].version.is_evidence(), "only evidence proves a file");
  marks_[entry] |= proven;
}

void EntryStates::mark_comparable(std::uint32_t entry) {
  ensure(share_.entries.has_content(entry), "only the first name of a file is compared");
  marks_[entry] |= comparable;
}

void EntryStates::mark_unfinished(std::uint32_t entry) {
  ensure(share_.entries.has_content(entry), "only the first name of a file is resumed");
  marks_[entry] |= unfinished;
}

void EntryStates::mark_resumed(std::uint32_t entry) {
  ensure(is_unfinished(entry), "only an unfinished file is resumed");
  marks_[entry] |= resumed;
  if (share_.is_wanted(entry)) mark_rebuilt(entry);
}

void EntryStates::mark_relinked(std::uint32_t entry) {
  ensure(share_.entries.has_content(entry), "further names link to the first");
  marks_[entry] |= relinked;
}

void EntryStates::reconcile(Comm& node_comm) {
  merge_flags_of_striped_files(node_comm, share_, marks_);
  for (std::uint32_t entry = 0; entry < share_.entries.owned(); ++entry) {
    if (is_rebuilt(share_.entries.first_name(entry))) mark_rebuilt(entry);
  }
}

}  // namespace datastage
