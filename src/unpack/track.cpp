#include "datastage/unpack/track.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "datastage/archive/archive_reader.hpp"
#include "datastage/unpack/member_writer.hpp"

namespace datastage {
namespace {

/// The bytes of one archive, from its probe and from the blocks of its track.
class PassageInput {
 public:
  PassageInput(const Passage& passage, BlockQueue& blocks, std::uint64_t size)
      : passage_{passage}, blocks_{blocks}, size_{size} {}

  /// As ArchiveInput.
  std::span<const std::byte> bytes_at(std::uint64_t offset) {
    offset += passage_.start;
    if (offset >= size_) return {};
    if (const auto probed = passage_.probe.bytes_at(offset); !probed.empty()) return probed;

    const std::uint64_t block = offset / block_bytes;
    if (block + 1 < next_block_) throw Error{Exit::source, "its members overlap"};
    ensure(block < passage_.blocks.end, "what does not travel has been probed");
    skip_to(block + 1);
    return current_.subspan(offset % block_bytes);
  }

  void skip_to(std::uint64_t block) {
    for (; next_block_ < block; ++next_block_) current_ = blocks_.take();
  }

 private:
  const Passage& passage_;
  BlockQueue& blocks_;
  const std::uint64_t size_;
  std::uint64_t next_block_ = passage_.blocks.begin;
  std::span<const std::byte> current_;
};

/// Reads one archive to its end.
class ArchiveUnpacker {
 public:
  ArchiveUnpacker(const Unpacking& unpacking, const Passage& passage, MemberWriter* writer)
      : unpacking_{unpacking}, passage_{passage}, writer_{writer} {
    if (passage.start > 0) members_ = std::move(archive_.contents.members);
    members_journaled_ = members_.size();
  }

  void run(const ArchiveInput& input) {
    ArchiveReader reader{passage_.probe.format, input, file_.size};
    while (std::optional<Member> member = reader.next()) {
      unpacking_.job.threads().check_cancelled();
      if (const auto number = add(std::move(*member))) read_content(reader, *number);
      const std::uint64_t end = passage_.start + reader.finish_member();
      if (writer_ == nullptr) continue;
      const std::uint64_t resume_offset = passage_.probe.format == ArchiveFormat::tar ? end : 0;
      writer_->after_writes(
          [this, count = members_.size(), resume_offset] { note_written(count, resume_offset); });
    }
    if (writer_ != nullptr) writer_->flush();
    archive_.contents = {.members = std::move(members_), .is_complete = true};
    if (writer_ != nullptr) unpacking_.files->set_aside_unsettled(archive_);
    if (!file_.has_lagging_times) unpacking_.archives.save_complete_log(unpacking_.workspace, archive_);
  }

 private:
  std::optional<std::uint32_t> add(Member member) {
    const std::string spelled = member.path;
    try {
      return members_.add(std::move(member), unpacking_.archives.strip_components());
    } catch (const Error& error) {
      if (error.status() != Exit::source) throw;
      throw Error{Exit::source, fmt::format("its member {} {}", quote(spelled), error.what())};
    }
  }

  [[nodiscard]] bool is_to_be_written(std::uint32_t number) const {
    if (const auto& wanted = unpacking_.files->wanted())
      return number < earlier_.members.size() && wanted->contains(earlier_.members[number].version().state);
    return number >= archive_.members_written && rules_.selects(file_, members_[number]);
  }

  /// Returns whether the writer expects the member's content.
  bool begin_writing(std::uint32_t number) {
    if (writer_ == nullptr) return false;
    const Member& member = members_[number];
    if (member.size == 0 && !earlier_.is_complete) writer_->reserve_inode();
    if (member.size == 0 || !is_to_be_written(number)) return false;

    UnpackedFile& file = unpacking_.files->add(archive_, number);
    // It may be wanted only under the name of a hard link.
    if (!rules_.selects(file_, member)) unpacking_.files->choose_path_aside(file);
    return writer_->begin_file({rules_.entry_of(file_, members_, number), member.path, member.sparse_blocks},
                               file);
  }

  void read_content(ArchiveReader& reader, std::uint32_t number) {
    const bool is_written = begin_writing(number);
    Member& member = members_[number];
    for (const Range& blocks : member.data_blocks()) {
      const std::uint64_t end = std::min(blocks.end * block_bytes, member.size);
      for (std::uint64_t begin = blocks.begin * block_bytes; begin < end;
           begin += MemberWriter::batch_bytes) {
        unpacking_.job.threads().check_cancelled();
        const Range bytes{begin, std::min(begin + MemberWriter::batch_bytes, end)};
        const auto buffer = is_written ? writer_->buffer_for(bytes) : thread_scratch(bytes.size());
        reader.read(buffer, begin);
        for_each_block(buffer,
                       [&](std::size_t /*nth*/, auto block) { member.digests.push_back(digest_of(block)); });
      }
    }
  }

  /// The files among the first `count` members are on the disk, so a later run can take them over.
  void note_written(std::uint32_t count, std::uint64_t resume_offset) {
    std::vector<BlockDigest> journaled;
    for (; members_journaled_ < count; ++members_journaled_) {
      if (unpacking_.files->find(archive_, members_journaled_) == nullptr) continue;
      const Member& member = members_[members_journaled_];
      const SourceVersion version = member.version();
      auto digest = member.digests.begin();
      for (const Range& blocks : member.data_blocks()) {
        for (std::uint64_t block = blocks.begin; block < blocks.end; ++block)
          journaled.push_back({version, block, *digest++});
      }
    }
    unpacking_.files->partial().journal().append(journaled);

    if (earlier_.is_complete || count <= archive_.members_written || file_.has_lagging_times) return;
    if (!log_) {
      log_ = unpacking_.archives.create_log(unpacking_.workspace, archive_);
      log_.append(to_log({}, file_.version));
    }
    log_.append(log_frame(members_, {members_logged_, count}, resume_offset, false));
    members_logged_ = count;
  }

  const Unpacking& unpacking_;
  const Passage& passage_;
  MemberWriter* const writer_;
  Archive& archive_ = *passage_.archive;
  const Contents& earlier_ = archive_.contents;  ///< It is complete if the archive is being read again.
  const Entry& file_ = unpacking_.archives.file_of(archive_);
  const MemberRules& rules_ = unpacking_.archives.rules();

  MemberList members_;
  File log_;
  std::uint32_t members_logged_ = 0;
  std::uint32_t members_journaled_ = 0;
};

}  // namespace

void with_name_of(const Archives& archives, const Archive& archive, const std::function<void()>& work) try {
  work();
} catch (const Error& error) {
  if (error.status() != Exit::source) throw;
  throw Error{Exit::source, fmt::format("cannot unpack {}: {}", archives.shown(archive), error.what())};
}

void unpack_track(const Unpacking& unpacking, Track& track) {
  std::optional<MemberWriter> writer;
  if (unpacking.files != nullptr)
    writer.emplace(unpacking.job, *unpacking.files, unpacking.counts, unpacking.memory_bytes);
  // A node that lacks nothing only helps to pass the blocks on.
  const bool is_bystander = writer && unpacking.files->wanted() && unpacking.files->wanted()->empty();

  for (const Passage& passage : track.passages) {
    PassageInput input{passage, track.blocks, unpacking.archives.file_of(*passage.archive).size};
    with_name_of(unpacking.archives, *passage.archive, [&] {
      if (is_bystander) return;
      ArchiveUnpacker unpacker{unpacking, passage, writer ? &*writer : nullptr};
      unpacker.run(std::bind_front(&PassageInput::bytes_at, &input));
    });
    input.skip_to(passage.blocks.end);
  }
}

}  // namespace datastage
