#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/source/daos/libdfs.hpp"
#include "datastage/source/daos/uri.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/status.hpp"

namespace datastage {

/// An open file, directory or link. Must not outlive its container.
/// Nothing is ever written, so a failed release loses nothing and is ignored: it cannot hide another error.
struct DaosEntry {
  std::unique_ptr<DfsObject, decltype(&dfs_release)> object;
  std::string path;  ///< Free of links, "." and ".."; empty for the root.
  mode_t mode = 0;
};

/// A read-only connection to a POSIX container: each libdfs call, checked. Threads may share it.
class DaosContainer {
 public:
  /// Connects to the pool and opens the container.
  explicit DaosContainer(const DaosUri& uri);
  /// Shares the connection that issued `ticket`, without asking a server. It is valid while that one lasts.
  DaosContainer(const DaosUri& uri, std::string ticket);

  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  [[nodiscard]] std::string ticket() const;

  [[nodiscard]] DaosEntry root() const;
  /// Does not follow a link. Filling `status` here takes one request fewer than status() does.
  [[nodiscard]] DaosEntry child(const DaosEntry& directory, const std::string& name,
                                Status* status = nullptr) const;
  [[nodiscard]] Status status(const DaosEntry& entry) const;
  [[nodiscard]] std::string target(const DaosEntry& link) const;
  /// The container that this directory stands for in DAOS's unified namespace, if any.
  [[nodiscard]] std::optional<std::string> junction(const DaosEntry& directory) const;
  /// Falls short only at the end of the file.
  [[nodiscard]] std::size_t read(const DaosEntry& file, std::span<std::byte> into,
                                 std::uint64_t offset) const;

  /// The start of each part of a directory. The parts lie on different targets and share no name.
  [[nodiscard]] std::vector<DaosAnchor> parts(const DaosEntry& directory) const;
  /// The next names of a part, possibly none, in the front of `page`. Advances `anchor`.
  [[nodiscard]] std::span<dirent> next_page(const DaosEntry& directory, DaosAnchor& anchor,
                                            std::span<dirent> page) const;

  /// "cannot OPERATION 'daos://POOL/CONTAINER/PATH': CAUSE"
  [[nodiscard]] Error error(std::string_view operation, const std::string& path, int code) const;

 private:
  /// Every request to libdfs passes here, so that a hang is noticed. `request` returns an errno or 0.
  void call(std::string_view operation, const std::string& path, const std::function<int()>& request) const;
  [[nodiscard]] Status identified(const struct stat& raw, const DaosEntry& entry) const;

  std::string prefix_;
  Libdfs libdfs_;
  std::unique_ptr<Dfs, decltype(&dfs_disconnect)> dfs_{nullptr, libdfs_.disconnect};
};

}  // namespace datastage
