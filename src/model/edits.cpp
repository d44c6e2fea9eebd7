#include "datastage/model/edits.hpp"

#include <algorithm>

namespace datastage {
namespace {

/// Reads the range of the edited content that starts at `begin`.
std::string read_edited(const Content& content, const Edits& edits, std::uint64_t begin,
                        std::uint64_t count) {
  std::string result;
  std::uint64_t old_offset = 0;  // How far the edits so far reach in the unedited content,
  std::uint64_t new_offset = 0;  // and in the edited one.
  const auto next = [&] { return begin + result.size(); };
  const auto read_unchanged_up_to = [&](std::uint64_t end) {
    end = std::min(end, begin + count);
    if (next() < end) result += content.read(old_offset + next() - new_offset, end - next());
    return next() >= end;
  };
  for (const Edit& edit : edits) {
    const std::uint64_t start = new_offset + edit.offset - old_offset;
    if (!read_unchanged_up_to(start) || result.size() == count) return result;
    old_offset = edit.offset + edit.before.size();
    new_offset = start + edit.after.size();
    if (next() >= new_offset) continue;
    if (content.read(edit.offset, edit.before.size()) != edit.before) return result;
    result += edit.after.substr(next() - start, count - result.size());
  }
  if (result.size() < count) read_unchanged_up_to(begin + count);
  return result;
}

}  // namespace

Content content_of(std::string text) {
  const std::uint64_t size = text.size();
  return {size, [text = std::move(text)](std::uint64_t offset, std::uint64_t count) {
            return text.substr(offset, count);
          }};
}

std::uint64_t size_after(const Edits& edits, std::uint64_t size_before) {
  std::uint64_t size = size_before;
  for (const Edit& edit : edits) size += edit.after.size() - edit.before.size();
  return size;
}

Edits inverse_of(const Edits& edits) {
  Edits inverse;
  std::uint64_t shift = 0;  // It wraps around where the content has shrunk.
  for (const Edit& edit : edits) {
    inverse.push_back({edit.offset + shift, edit.after, edit.before});
    shift += edit.after.size() - edit.before.size();
  }
  return inverse;
}

Content edited(Content content, Edits edits) {
  const std::uint64_t size = size_after(edits, content.size);
  return {size, [content = std::move(content), edits = std::move(edits)](std::uint64_t offset,
                                                                         std::uint64_t count) {
            return read_edited(content, edits, offset, count);
          }};
}

}  // namespace datastage
