#include "datastage/comm/stream.hpp"

#include "datastage/comm/sealed.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {

Stream::Stream(const Comm& comm)
    : network_{comm.network()},
      parent_{comm.parent()},
      children_{comm.children_of(comm.rank())},
      open_children_{children_} {}

void Stream::send_down(std::string_view bytes, bool is_last) {
  ensure(!parent_ && !has_ended_, "only rank 0 sends down, until its last message");
  pass_down(seal({bytes, is_last}));
}

void Stream::pass_down(const Network::Message& message) {
  for (const WorldRank child : children_) network_.send(child, Tag::stream, message);
  has_sent_all_ = false;
  const MessagePiece piece = unseal(*message);
  from_root.emplace_back(piece.bytes);
  has_ended_ = piece.is_last;
}

void Stream::send_up(std::string_view bytes) {
  if (!has_ended_) to_root += bytes;
}

void Stream::poll() {
  while (parent_ && !has_ended_) {
    auto message = network_.try_receive(parent_, Tag::stream);
    if (!message) break;
    pass_down(std::make_shared<const std::string>(std::move(*message)));
  }
  const auto has_answered = [&](WorldRank child) {
    while (const auto message = network_.try_receive(child, Tag::stream)) {
      const MessagePiece piece = unseal(*message);
      if (piece.is_last) return true;
      send_up(piece.bytes);
    }
    return false;
  };
  std::erase_if(open_children_, has_answered);

  if (parent_ && !has_answered_ && (has_ended_ || !to_root.empty())) {
    network_.send(*parent_, Tag::stream, seal({to_root, has_ended_}));
    to_root.clear();
    has_answered_ = has_ended_;
    has_sent_all_ = false;
  }
  if (!has_sent_all_) has_sent_all_ = network_.has_sent_all(Tag::stream);
}

bool Stream::is_closed() const {
  return has_ended_ && open_children_.empty() && has_sent_all_ && (has_answered_ || !parent_);
}

}  // namespace datastage
