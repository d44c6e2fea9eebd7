#include "datastage/relocate/siphash.hpp"

#include <array>
#include <bit>

namespace datastage {
namespace {

using SipState = std::array<std::uint64_t, 4>;

void sip_rounds(SipState& v, int rounds) {
  for (; rounds > 0; --rounds) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = std::rotl(v[1], 13) ^ v[0];
    v[3] = std::rotl(v[3], 16) ^ v[2];
    v[0] = std::rotl(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = std::rotl(v[1], 17) ^ v[2];
    v[3] = std::rotl(v[3], 21) ^ v[0];
    v[2] = std::rotl(v[2], 32);
  }
}

}  // namespace

std::uint64_t siphash(std::uint64_t key, std::string_view text, int c_rounds, int d_rounds) {
  SipState v{key ^ 0x736f6d6570736575U, 0x646f72616e646f6dU, key ^ 0x6c7967656e657261U, 0x7465646279746573U};
  for (std::size_t at = 0; at <= text.size(); at += 8) {
    std::uint64_t word = from_little_endian(text.substr(at, 8));
    if (at + 8 > text.size()) word |= std::uint64_t{text.size()} << 56U;
    v[3] ^= word;
    sip_rounds(v, c_rounds);
    v[0] ^= word;
  }
  v[2] ^= 0xffU;
  sip_rounds(v, d_rounds);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t at = bytes.size(); at-- > 0;) value = value << 8U | static_cast<unsigned char>(bytes[at]);
  return value;
}

}  // namespace datastage
