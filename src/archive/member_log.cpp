#include "datastage/archive/member_log.hpp"

#include <optional>
#include <utility>

namespace datastage {
namespace {

/// Seeds the digests, so that the frames of another format are not intact.
constexpr Digest member_log_format = 1;

std::string frame_of(std::string_view body) { return packed(digest_of(body, member_log_format), body); }

std::optional<std::string_view> next_frame(Unpacker& log) try {
  Digest digest = 0;
  std::string_view body;
  log(digest, body);
  return digest == digest_of(body, member_log_format) ? std::optional{body} : std::nullopt;
} catch (const std::length_error&) {
  return std::nullopt;
}

}  // namespace

std::string log_frame(const MemberList& members, Range numbers, std::uint64_t resume_offset,
                      bool is_complete) {
  std::string body = packed(resume_offset, is_complete);
  for (auto number = static_cast<std::uint32_t>(numbers.begin); number < numbers.end; ++number)
    members[number].pack_into(body);
  return frame_of(body);
}

std::string to_log(const Contents& contents, SourceVersion archive) {
  return frame_of(packed(archive)) + log_frame(contents.members, {0, contents.members.size()},
                                               contents.resume_offset, contents.is_complete);
}

Contents from_log(std::string_view log, SourceVersion archive) {
  Unpacker frames{log};
  SourceVersion logged;
  if (const auto first = next_frame(frames)) Unpacker{*first}(logged);
  if (!archive.proves_equal_to(logged)) return {};

  Contents contents;
  while (const auto frame = next_frame(frames)) {
    Unpacker body{*frame};
    body(contents.resume_offset, contents.is_complete);
    while (!body.empty()) {
      Member member;
      member.unpack_from(body);
      contents.members.append(std::move(member));
    }
  }
  return contents;
}

}  // namespace datastage
