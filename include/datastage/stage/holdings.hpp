#pragma once

#include <mutex>
#include <vector>

#include "datastage/cluster/comm.hpp"
#include "datastage/model/share.hpp"

namespace datastage {

/// How an entry stands on this node. Where lanes differ about a file, the later of these holds.
enum class Standing : std::uint8_t {
  current,  ///< The published entry is right.
  retouch,  ///< Likewise, but for its mode or mtime.
  suspect,  ///< It looks right, but was touched since it was staged. The survey hashes it.
  missing,  ///< It must be made.
  started,  ///< It is being made in the partial tree.
  resumed,  ///< Likewise, from what a killed run left.
};

[[nodiscard]] constexpr bool is_published(Standing standing) { return standing < Standing::missing; }

/// What this node has of a lane's share.
class Holdings {
 public:
  explicit Holdings(const Share& share)
      : standings(share.entries.size()), held(share.blocks), digests(share.blocks), share_{share} {}

  /// For any thread. The published copy of this file is not what it should be.
  void distrust(std::uint32_t entry);
  /// Collective over `crew`. Turns distrusted files into missing ones, and has all lanes agree on the
  /// standing of the files that they share. Returns whether anything is missing.
  bool reconcile(Comm& crew);

  std::vector<Standing> standings;  ///< By entry.
  std::vector<std::uint8_t> held;   ///< By block: whether it is here.
  std::vector<Digest> digests;      ///< By block. One that is held and known can be forwarded.

 private:
  const Share& share_;
  std::mutex mutex_;
  std::vector<std::uint32_t> distrusted_;
};

}  // namespace datastage
