#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/sys/file.hpp"
#include "datastage/sys/hash.hpp"

namespace datastage {

/// The file of --files-from, which is read once, in pieces. "-" is standard input.
///
/// Its names are its lines, less CRs, surrounding space, blank lines and a byte-order mark. A list that
/// contains NUL is split there instead, and taken literally.
class ListFile {
 public:
  /// Reads as far as the first name. Throws Error if the file is unreadable, is UTF-16 or lists nothing.
  ListFile(const std::string& path, std::uint64_t most_names);
  ListFile(const ListFile&) = delete;

  [[nodiscard]] std::string_view first_name() const { return names_.front(); }
  /// Call it once. Throws Error on reaching a name beyond `most_names`.
  void for_each_name(const std::function<void(std::string_view)>& visit);

 private:
  void read_piece();
  /// Makes `names_` the next names that have been read in full. At the end of the list there are none.
  void find_names();

  std::string path_;
  File file_;
  std::uint64_t most_names_;
  bool is_at_end_ = false;
  bool is_split_at_nul_ = false;
  std::string unsplit_;                  ///< What has been read beyond `names_`.
  std::string text_;                     ///< Of `names_`.
  std::vector<std::string_view> names_;  ///< Those that are next to be visited.
};

/// The first name of a list that can be read twice, or else "". For one that is missing, its own path.
[[nodiscard]] std::string peek_at_list(const std::string& path);

/// The digest of all bytes of a list.
[[nodiscard]] Digest digest_of_list(const std::string& path);

}  // namespace datastage
