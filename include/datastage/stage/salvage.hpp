#pragma once

#include "datastage/stage/staging.hpp"

namespace datastage {

/// What a killed run left on this node. Threads may share it.
class Salvage {
 public:
  explicit Salvage(const Staging& staging);

  /// What that run's journal says, or unknown_digest.
  [[nodiscard]] Digest digest(const Entry& entry, std::uint64_t block) const;
  /// Moves the file into this run's partial tree, if that run wrote any of this version.
  /// Returns the bytes that it takes up already.
  [[nodiscard]] std::optional<std::uint64_t> adopt(const Entry& entry) const;
  /// Hashes a span of an adopted file, and marks the blocks that match the journal as held.
  void check(const Span& span) const;

 private:
  const Staging& staging_;
  File directory_;
  std::vector<BlockDigest> journal_;
};

}  // namespace datastage
