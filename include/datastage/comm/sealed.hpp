#pragma once

#include <string_view>

#include "datastage/comm/network.hpp"

namespace datastage {

// Names, sizes and modes travel in control messages, so those carry a digest, as the data does.

struct MessagePiece {
  std::string_view bytes;
  bool is_last = false;
};

[[nodiscard]] Network::Message seal(MessagePiece piece);
/// Throws Error if the message has been damaged.
[[nodiscard]] MessagePiece unseal(std::string_view message);

}  // namespace datastage
