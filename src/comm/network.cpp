#include "datastage/comm/network.hpp"

#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

class SoloNetwork final : public Network {
 public:
  [[nodiscard]] WorldRank rank() const override { return WorldRank{0}; }
  [[nodiscard]] int size() const override { return 1; }
  void send(WorldRank /*receiver*/, Tag /*tag*/, Message /*message*/) override {
    ensure(false, "a rank that is alone sends nothing");
  }
  bool has_sent_all(Tag /*tag*/) override { return true; }
  std::optional<std::string> try_receive(std::optional<WorldRank> /*sender*/, Tag /*tag*/) override {
    return std::nullopt;
  }
};

}  // namespace

std::string Network::receive(std::optional<WorldRank> sender, Tag tag) {
  for (Backoff backoff;; pause(backoff)) {
    if (auto message = try_receive(sender, tag)) return std::move(*message);
  }
}

void Network::flush(Tag tag) {
  Backoff backoff;
  while (!has_sent_all(tag)) pause(backoff);
}

Network& solo_network() {
  static SoloNetwork network;
  return network;
}

}  // namespace datastage
