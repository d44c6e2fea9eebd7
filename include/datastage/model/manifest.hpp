#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "datastage/model/entry.hpp"

namespace datastage {

/// The entries that one lane knows: first those it owns, sorted by path, then guests from other lanes.
/// The owner of an entry surveys, creates and finishes it; a guest is only carried.
class Manifest {
 public:
  Manifest() = default;
  /// Takes entries as Entry::append_to() wrote them. Where operands overlap, the later one wins, as in cp.
  /// Throws Error if a path is a directory in one operand and not in another.
  explicit Manifest(std::deque<std::string> blobs);
  Manifest(Manifest&&) noexcept = default;
  Manifest& operator=(Manifest&&) noexcept = default;

  /// Drops the entries for which `leaves` holds, and owns those in `blobs` too. There must be no guests yet.
  void replace(const std::function<bool(const Entry&)>& leaves, std::deque<std::string> blobs);
  /// Returns the index of the first.
  std::uint32_t add_guests(std::string blob);

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(entries_.size()); }
  [[nodiscard]] std::uint32_t owned() const { return static_cast<std::uint32_t>(first_names_.size()); }
  [[nodiscard]] const Entry& operator[](std::size_t index) const { return *entries_[index]; }
  /// Among the owned entries.
  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view path) const;

  /// The entry whose bytes this one shares as a hard link; itself if it is the first of its names.
  [[nodiscard]] std::uint32_t first_name(std::size_t index) const {
    return index < owned() ? first_names_[index] : static_cast<std::uint32_t>(index);
  }
  /// Whether this is a regular file, and the first of its names.
  [[nodiscard]] bool has_content(std::size_t index) const {
    return (*this)[index].kind == Kind::file && first_name(index) == index;
  }

 private:
  void append(std::string blob);
  void own(std::deque<std::string> blobs);
  void drop_overwritten();
  void group_hard_links();

  std::deque<std::string> blobs_;
  std::vector<const Entry*> entries_;
  std::vector<std::uint32_t> first_names_;
};

}  // namespace datastage
