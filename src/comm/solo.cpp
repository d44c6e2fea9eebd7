#include "datastage/launch/world.hpp"

namespace datastage {
namespace {

class SoloComm final : public Comm {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  std::unique_ptr<Comm> subgroup(const std::vector<int>& /*ranks*/) override { return solo_comm(); }
  void reduce(std::span<std::uint64_t> /*values*/, Reduce /*how*/) override {}
  std::unique_ptr<Request> start_reduce(std::span<std::uint64_t> /*values*/, Reduce /*how*/) override {
    struct Complete final : Request {
      bool test() override { return true; }
    };
    return std::make_unique<Complete>();
  }
  std::vector<std::string> gather(std::string_view mine) override { return {std::string{mine}}; }
  std::string broadcast(std::string_view bytes) override { return std::string{bytes}; }
  std::vector<std::string> all_gather(std::string_view mine) override { return {std::string{mine}}; }
  std::vector<std::string> all_to_all(std::vector<std::string> parts) override { return parts; }
};

class SoloWorld final : public World {
 public:
  Comm& comm() override { return comm_; }
  [[nodiscard]] std::optional<int> silent_rank() const override { return std::nullopt; }
  void finalize() override {}
  void abort(Exit /*status*/) override {}

 private:
  SoloComm comm_;
};

}  // namespace

std::unique_ptr<Comm> solo_comm() { return std::make_unique<SoloComm>(); }

std::unique_ptr<World> solo_world() { return std::make_unique<SoloWorld>(); }

}  // namespace datastage
