#include "datastage/unpack/unpacked_files.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <random>
#include <utility>

#include "datastage/engine/engine.hpp"

namespace datastage {

UnpackedFiles::UnpackedFiles(Engine& engine, PartialTree& partial, Archives& archives,
                             std::optional<std::unordered_set<Digest>> wanted)
    : workspace_{engine.workspace()},
      cache_{engine.cache()},
      partial_{partial},
      wanted_{std::move(wanted)},
      deletes_{engine.options().removal == Removal::all},
      aside_directory_{fmt::format("/.datastage-aside-{}-{:x}", engine.job().cluster().lane.value(),
                                   std::random_device{}())} {
  for (const Archive& archive : archives.of_this_lane()) by_archive_[archive.index];
}

UnpackedFile& UnpackedFiles::add(const Archive& archive, std::uint32_t number) {
  std::deque<UnpackedFile>& files = by_archive_.at(archive.index);
  ensure(number >= files.size(), "members are written in order");
  files.resize(number + 1);
  return files.back();
}

const UnpackedFile* UnpackedFiles::find(const Archive& archive, std::uint32_t number) const {
  const std::deque<UnpackedFile>& files = by_archive_.at(archive.index);
  return number < files.size() && files[number].is_written ? &files[number] : nullptr;
}

void UnpackedFiles::choose_path_aside(UnpackedFile& file) {
  file.aside = fmt::format("{}/{}", aside_directory_, files_aside_++);
}

void UnpackedFiles::make_somewhere(const Entry& entry, UnpackedFile& file,
                                   const std::function<Status(const Entry&)>& make) {
  Status status;
  try {
    if (file.aside.empty()) status = make(entry);
  } catch (const Error& error) {
    if (error.code() != EEXIST && error.code() != ENOTDIR) throw;
    choose_path_aside(file);
  }
  if (!file.aside.empty()) status = make(*OwnedEntry{entry, file.aside});
  file.stamp = stamp_of(status);
  file.mode = status.mode;
  file.is_written = true;
}

void UnpackedFiles::write_whole(const Entry& entry, std::span<const std::byte> content, UnpackedFile& file) {
  make_somewhere(entry, file, [&](const Entry& placed) { return partial_.write_whole(placed, content); });
  file.is_sealed = true;
}

void UnpackedFiles::create(const Entry& entry, UnpackedFile& file) {
  make_somewhere(entry, file, [&](const Entry& placed) {
    partial_.create(placed);
    return partial_.place_of(placed).status().value_or(Status{});
  });
}

void UnpackedFiles::write_part(const Entry& entry, std::span<const std::byte> content, std::uint64_t offset,
                               const UnpackedFile& file) const {
  partial_.write_part(file.aside.empty() ? entry : *OwnedEntry{entry, file.aside}, content, offset, true);
}

bool UnpackedFiles::has_room(Room needed) const { return cache_.has_room(needed); }

bool UnpackedFiles::make_room(Room needed) const {
  if (has_room(needed)) return true;
  // Nothing may be removed for a copy that would not fit even then, and its size is not known yet.
  const bool has_old_copy_to_remove = deletes_ && workspace_.state().status_of(state_name::record);
  if (!wanted_ && (cache_.evicts() || has_old_copy_to_remove)) return false;
  // What earlier runs have left unfinished can be unpacked again.
  remove_tree(workspace_.state(), state_name::salvage);
  cache_.make_room(needed);
  return true;
}

void UnpackedFiles::set_aside_unsettled(const Archive& archive) {
  const MemberList& members = archive.contents.members;
  std::deque<UnpackedFile>& files = by_archive_.at(archive.index);
  for (std::uint32_t number = 0; number < files.size(); ++number) {
    UnpackedFile& file = files[number];
    const bool is_settled = !members.is_replaced(number) && !members.is_linked(number);
    if (!file.is_written || !file.aside.empty() || is_settled) continue;
    choose_path_aside(file);
    partial_.adopt(partial_.place_of(*OwnedEntry{{}, members[number].path}), *OwnedEntry{{}, file.aside});
  }
}

void UnpackedFiles::remove_aside() const {
  if (files_aside_ > 0)
    remove_tree(open_directory(partial_.directory(), state_name::tree), aside_directory_.substr(1));
}

}  // namespace datastage
