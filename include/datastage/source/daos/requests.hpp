#pragma once

// Requests to DAOS with the descriptors that they point to. DAOS uses those until the request completes, so
// the objects cannot be moved.

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/source/daos/event_queue.hpp"

namespace datastage {

/// As a transaction, it reads the latest data.
constexpr DaosHandle daos_latest{};

/// Fetches values that lie below one name in a directory, or in the superblock. It fails if there is no such
/// name.
class DaosLookup {
 public:
  struct Key {
    std::string_view name;
    std::size_t most_bytes;
  };

  /// The texts must outlive it.
  DaosLookup(std::string_view name, std::initializer_list<Key> keys);
  DaosLookup(const DaosLookup&) = delete;

  [[nodiscard]] DaosEventQueue::Start start(const Libdfs& library, DaosHandle parent);
  /// Afterwards. Empty if the name has no such key.
  [[nodiscard]] std::string_view value(std::size_t nth_key) const;

 private:
  DaosBuffer name_;
  DaosExtent whole_inode_;
  std::vector<std::string> values_;
  std::vector<DaosFetch> fetches_;
  std::vector<DaosBuffer> buffers_;
  std::vector<DaosBufferList> lists_;
};

/// Reads a range of a file. Holes read as zeros.
class DaosRead {
 public:
  DaosRead(std::span<std::byte> into, std::uint64_t offset)
      : buffer_{into.data(), into.size(), into.size()}, extent_{offset, into.size()} {}
  DaosRead(const DaosRead&) = delete;

  [[nodiscard]] DaosEventQueue::Start start(const Libdfs& library, DaosHandle array);
  /// Afterwards. It falls short only at the end of the file.
  [[nodiscard]] std::size_t count() const { return read_.bytes_read; }

 private:
  DaosBuffer buffer_;
  DaosExtent extent_;
  DaosBufferList list_{.count = 1, .buffers = &buffer_};
  DaosArrayRead read_{.extent_count = 1, .extents = &extent_};
};

}  // namespace datastage
