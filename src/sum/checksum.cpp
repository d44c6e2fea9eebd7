#include "datastage/sum/checksum.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "datastage/sys/error.hpp"
#include "datastage/sys/handle.hpp"
#include "datastage/sys/hasher.hpp"

namespace datastage {
namespace {

class Xxh3Checksum final : public Checksum {
 public:
  void add(std::span<const std::byte> bytes) override { hasher_.add(bytes); }
  std::string hex() override { return fmt::format("{:016x}", hasher_.digest()); }

 private:
  Hasher hasher_;
};

class Md5Checksum final : public Checksum {
 public:
  Md5Checksum() {
    if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_md5(), nullptr) != 1) {
      throw Error{Exit::usage, "OpenSSL offers no MD5 on this host; leave out --md5"};
    }
  }
  void add(std::span<const std::byte> bytes) override {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }
  std::string hex() override {
    std::array<unsigned char, 16> digest{};
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, ""));
  }

 private:
  Handle<EVP_MD_CTX, EVP_MD_CTX_free> context_{EVP_MD_CTX_new()};
};

}  // namespace

std::unique_ptr<Checksum> xxh3_checksum() { return std::make_unique<Xxh3Checksum>(); }
std::unique_ptr<Checksum> md5_checksum() { return std::make_unique<Md5Checksum>(); }

}  // namespace datastage
