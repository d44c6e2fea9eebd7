#pragma once

#include "datastage/sys/mapping.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// Owns a pool in host memory, and counts rounds. On its own it serves one node, where nothing has to move.
class HostTransport : public Transport {
 public:
  std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t /*slot_bytes*/) override {
    pool_ = Mapping{pool_bytes};
    return pool_.bytes();
  }
  [[nodiscard]] std::size_t depth() const override { return 2; }
  void start(std::span<const ChunkBuffer> /*round*/, std::size_t /*message_bytes*/) override { ++finished_; }
  std::uint64_t poll() override { return finished_; }
  void close() override {}

 protected:
  Mapping pool_;
  std::uint64_t finished_ = 0;
};

}  // namespace datastage
