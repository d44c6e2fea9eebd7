#include "datastage/comm/comm.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "datastage/comm/sealed.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// Bytes on their way through the tree, from one rank of the communicator to another.
struct Envelope {
  int sender = 0;
  int receiver = 0;
  std::string_view bytes;

  void append_to(std::string& envelopes) const {
    if (!bytes.empty()) pack(envelopes, sender, receiver, bytes);
  }
};

void for_each_envelope(std::string_view envelopes, const std::function<void(const Envelope&)>& visit) {
  for (Unpacker unpack{envelopes}; !unpack.empty();) {
    Envelope envelope;
    unpack(envelope.sender, envelope.receiver, envelope.bytes);
    visit(envelope);
  }
}

std::string envelopes_for(std::vector<std::string> parts, int sender) {
  std::string envelopes;
  for (std::size_t receiver = 0; receiver < parts.size(); ++receiver) {
    const std::string part = std::move(parts[receiver]);
    Envelope{sender, static_cast<int>(receiver), part}.append_to(envelopes);
  }
  return envelopes;
}

std::vector<std::string> sort_by_sender(std::string_view envelopes, int ranks) {
  std::vector<std::string> parts(ranks);
  for_each_envelope(envelopes, [&](const Envelope& envelope) { parts.at(envelope.sender) = envelope.bytes; });
  return parts;
}

void concatenate(std::string& collected, std::string_view further) { collected += further; }

std::uint64_t apply(Reduce how, std::uint64_t left, std::uint64_t right) {
  switch (how) {
    case Reduce::sum: return left + right;
    case Reduce::min: return std::min(left, right);
    case Reduce::max: return std::max(left, right);
    case Reduce::bit_or: break;
  }
  return left | right;
}

}  // namespace

Comm::Comm(Network& network, Tag tag, std::vector<Member> members)
    : network_{network}, tag_{tag}, members_{std::move(members)} {
  const auto own = std::ranges::find(members_, network.rank(), &Member::world_rank);
  ensure(own != members_.end(), "a rank is a member of its communicators");
  rank_ = static_cast<int>(own - members_.begin());
  ensure(is_root() || own->parent < rank_, "a parent has a lower rank than its children");
  children_ = children_of(rank_);
}

std::optional<WorldRank> Comm::parent() const {
  if (is_root()) return std::nullopt;
  return world_rank_of(members_[rank_].parent);
}

std::vector<WorldRank> Comm::children_of(int rank) const {
  std::vector<WorldRank> children;
  for (const Member& member : std::span{members_}.subspan(rank + 1)) {
    if (member.parent == rank) children.push_back(member.world_rank);
  }
  return children;
}

WorldRank Comm::child_towards(int rank) const {
  while (members_.at(rank).parent != rank_) {
    ensure(rank > rank_, "an envelope travels down towards its receiver");
    rank = members_[rank].parent;
  }
  return world_rank_of(rank);
}

void Comm::send(std::span<const WorldRank> receivers, std::string_view bytes) {
  for (bool is_last = receivers.empty(); !is_last;) {
    const std::string_view piece = bytes.substr(0, piece_bytes);
    bytes.remove_prefix(piece.size());
    is_last = bytes.empty();
    const Network::Message message = seal({piece, is_last});
    for (const WorldRank receiver : receivers) network_.send(receiver, tag_, message);
    if (!is_last) network_.flush(tag_);
  }
}

std::string Comm::receive(WorldRank sender, std::span<const WorldRank> forward_to) {
  std::string bytes;
  for (bool is_last = false; !is_last;) {
    const auto message = std::make_shared<const std::string>(network_.receive(sender, tag_));
    for (const WorldRank receiver : forward_to) network_.send(receiver, tag_, message);
    const MessagePiece piece = unseal(*message);
    bytes += piece.bytes;
    is_last = piece.is_last;
    network_.flush(tag_);
  }
  return bytes;
}

void Comm::reduce(std::span<std::uint64_t> values, Reduce how) {
  while (!values.empty()) {
    const std::size_t count = std::min(values.size(), piece_bytes / sizeof(std::uint64_t));
    Reduction reduction{*this, values.first(count), how};
    Backoff backoff;
    while (!reduction.test()) network_.pause(backoff);
    values = values.subspan(count);
  }
}

std::uint64_t Comm::reduced(std::uint64_t value, Reduce how) {
  reduce({&value, 1}, how);
  return value;
}

void Comm::add_up(std::initializer_list<std::uint64_t*> variables) {
  std::vector<std::uint64_t> sums;
  for (const std::uint64_t* variable : variables) sums.push_back(*variable);
  reduce(sums, Reduce::sum);
  auto sum = sums.begin();
  for (std::uint64_t* variable : variables) *variable = *sum++;
}

bool Comm::is_same_everywhere(std::uint64_t value) {
  std::array ones_and_zeros{value, ~value};
  reduce(ones_and_zeros, Reduce::bit_or);
  const auto [ones, zeros] = ones_and_zeros;
  return (ones & zeros) == 0;
}

std::string Comm::merge(std::string mine, const Merge& add) {
  for (const WorldRank child : children_) add(mine, receive(child));
  const std::optional<WorldRank> above = parent();
  if (!above) return mine;
  send({&*above, 1}, mine);
  network_.flush(tag_);
  return {};
}

std::vector<std::string> Comm::gather(std::string_view mine) {
  std::string envelopes;
  Envelope{rank_, 0, mine}.append_to(envelopes);
  return sort_by_sender(merge(std::move(envelopes), concatenate), is_root() ? size() : 0);
}

std::string Comm::broadcast(std::string_view bytes) {
  if (const std::optional<WorldRank> above = parent()) return receive(*above, children_);
  send(children_, bytes);
  network_.flush(tag_);
  return std::string{bytes};
}

std::vector<std::string> Comm::all_gather(std::string_view mine) {
  std::string envelopes;
  Envelope{rank_, 0, mine}.append_to(envelopes);
  envelopes = broadcast(merge(std::move(envelopes), concatenate));
  return sort_by_sender(envelopes, size());
}

std::vector<std::string> Comm::deliver(std::string envelopes) {
  if (const std::optional<WorldRank> above = parent()) envelopes = receive(*above);
  std::vector<std::string> own(size());
  std::map<WorldRank, std::string> by_child;
  for_each_envelope(std::exchange(envelopes, {}), [&](const Envelope& envelope) {
    if (envelope.receiver == rank_) {
      own.at(envelope.sender) = envelope.bytes;
    } else {
      envelope.append_to(by_child[child_towards(envelope.receiver)]);
    }
  });
  for (const WorldRank& child : children_) send({&child, 1}, std::exchange(by_child[child], {}));
  network_.flush(tag_);
  return own;
}

std::string Comm::scatter(std::vector<std::string> parts) {
  ensure(!is_root() || std::ssize(parts) == size(), "there is a part for each rank");
  return std::move(deliver(envelopes_for(std::move(parts), 0)).front());
}

std::vector<std::string> Comm::all_to_all(std::vector<std::string> parts) {
  ensure(std::ssize(parts) == size(), "there is a part for each rank");
  std::string kept = std::exchange(parts[rank_], {});
  std::vector<std::string> received = deliver(merge(envelopes_for(std::move(parts), rank_), concatenate));
  received[rank_] = std::move(kept);
  return received;
}

Reduction::Reduction(Comm& comm, std::span<std::uint64_t> values, Reduce how)
    : comm_{comm}, values_{values}, how_{how} {
  ensure(values.size_bytes() <= Comm::piece_bytes, "a reduction fits one message");
}

bool Reduction::test() {
  const std::optional<WorldRank> parent = comm_.parent();
  if (state_ == State::hearing_children && hear_children()) {
    if (parent) comm_.send({&*parent, 1}, as_text(values_));
    state_ = State::hearing_parent;
  }
  if (state_ == State::hearing_parent && hear_parent()) {
    comm_.send(comm_.children_, as_text(values_));
    state_ = State::telling_children;
  }
  return state_ == State::telling_children && comm_.network_.has_sent_all(comm_.tag_);
}

bool Reduction::hear_children() {
  for (; children_heard_ < comm_.children_.size(); ++children_heard_) {
    const auto theirs = try_receive(comm_.children_[children_heard_]);
    if (!theirs) return false;
    for (std::size_t at = 0; at < values_.size(); ++at) values_[at] = apply(how_, values_[at], (*theirs)[at]);
  }
  return true;
}

bool Reduction::hear_parent() {
  const std::optional<WorldRank> parent = comm_.parent();
  if (!parent) return true;
  const auto result = try_receive(*parent);
  if (result) std::ranges::copy(*result, values_.begin());
  return result.has_value();
}

std::optional<std::vector<std::uint64_t>> Reduction::try_receive(WorldRank sender) {
  const std::optional<std::string> message = comm_.network_.try_receive(sender, comm_.tag_);
  if (!message) return std::nullopt;
  const std::string_view bytes = unseal(*message).bytes;
  ensure(bytes.size() == values_.size_bytes(), "all ranks are in the same reduction");
  std::vector<std::uint64_t> values(values_.size());
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

std::unique_ptr<Comm> solo_comm() {
  return std::make_unique<Comm>(solo_network(), Tag::world, std::vector<Comm::Member>(1));
}

}  // namespace datastage
