#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// Changes to a file's content that can be undone. Nothing here holds a whole file in memory.

namespace datastage {

/// Puts `after` in the place of `before`, which starts at `offset` of the unedited content.
struct Edit {
  std::uint64_t offset = 0;
  std::string before;
  std::string after;
  bool operator==(const Edit&) const = default;
};

/// In ascending order, and without overlap.
using Edits = std::vector<Edit>;

/// Bytes that can be read in any order.
struct Content {
  std::uint64_t size = 0;
  /// Takes an offset and a count of bytes that lie within `size`. It falls short only if they are damaged.
  std::function<std::string(std::uint64_t, std::uint64_t)> read_within;

  /// Up to `count` bytes.
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t count) const {
    return offset < size && count > 0 ? read_within(offset, std::min(count, size - offset)) : "";
  }
  [[nodiscard]] std::string read_all() const { return read(0, size); }
};

[[nodiscard]] Content content_of(std::string text);

[[nodiscard]] std::uint64_t size_after(const Edits& edits, std::uint64_t size_before);
/// The edits that restore what `edits` have changed.
[[nodiscard]] Edits inverse_of(const Edits& edits);
/// What the edits make of `content`. A read falls short at an edit whose `before` is not there.
[[nodiscard]] Content edited(Content content, Edits edits);

}  // namespace datastage
