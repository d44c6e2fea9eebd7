#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "datastage/archive/member_list.hpp"
#include "datastage/sys/file.hpp"

namespace datastage {

// What a node remembers of an archive, so that a later run need not read it. A log is a row of frames, each
// with its own digest, so a run that is killed leaves the frames that it has finished.

/// What is known about an archive.
struct Contents {
  MemberList members;
  bool is_complete = false;
  /// Where the next member starts in a plain tar archive. It is 0 in the others, which can only be read from
  /// their start.
  std::uint64_t resume_offset = 0;
};

/// A frame that adds the members with these `numbers`. The other arguments are as in Contents.
[[nodiscard]] std::string log_frame(const MemberList& members, Range numbers, std::uint64_t resume_offset,
                                    bool is_complete);

/// A whole log, about this version of the archive.
[[nodiscard]] std::string to_log(const Contents& contents, SourceVersion archive);

/// What the intact frames at the start of a log say. That is nothing unless the log is surely about this
/// version of the archive.
[[nodiscard]] Contents from_log(std::string_view log, SourceVersion archive);

}  // namespace datastage
