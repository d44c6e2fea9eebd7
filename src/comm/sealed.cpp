#include "datastage/comm/sealed.hpp"

#include "datastage/sys/error.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

struct Seal {
  Digest digest = 0;
  std::uint64_t is_last = 0;
};

}  // namespace

Network::Message seal(MessagePiece piece) {
  const std::uint64_t is_last = piece.is_last ? 1 : 0;
  std::string message;
  message.reserve(piece.bytes.size() + sizeof(Seal));
  message += piece.bytes;
  pack(message, Seal{digest_of(piece.bytes, is_last), is_last});
  return std::make_shared<const std::string>(std::move(message));
}

MessagePiece unseal(std::string_view message) {
  const std::string_view bytes = message.substr(0, message.size() - sizeof(Seal));
  Seal found;
  Unpacker{message.substr(bytes.size())}(found);
  if (found.digest != digest_of(bytes, found.is_last)) {
    throw Error{Exit::transport, "a message between ranks was damaged in transit"};
  }
  return {bytes, found.is_last != 0};
}

}  // namespace datastage
