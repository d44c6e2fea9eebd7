#include "datastage/comm/layout.hpp"

#include <algorithm>
#include <map>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr WorldRank first_rank{0};

/// Runs of consecutive ranks, dealt to the nodes in turn.
struct RegularLayout {
  int run_length = 1;
  int nodes = 1;

  [[nodiscard]] std::vector<NodeId> node_of_rank(int ranks) const {
    std::vector<NodeId> table;
    for (int rank = 0; rank < ranks; ++rank) table.emplace_back(rank / run_length % nodes);
    return table;
  }
};

NodeId parent_node(NodeId node, int children) { return NodeId{std::max(node.value() - 1, 0) / children}; }

std::string identity_of(const RankLocation& location) { return packed(location.host, location.boot_id); }

void send_at_start(Network& network, WorldRank receiver, std::string message) {
  network.send(receiver, Tag::start_up, std::make_shared<const std::string>(std::move(message)));
}

/// On rank 0. Asks ranks 1, 2 and so on where they are, until one is on another node. That one is the first
/// of its node, and so on the rail of rank 0.
RegularLayout guess_layout(Network& network, const RankLocation& own) {
  const int ranks = network.size();
  int run_length = 1;
  for (; run_length < std::min(ranks, own.ranks_on_node.value_or(ranks)); ++run_length) {
    const WorldRank next{run_length};
    send_at_start(network, next, "");
    if (network.receive(next, Tag::start_up) != identity_of(own)) break;
  }
  const int ranks_on_node = std::max(run_length, own.ranks_on_node.value_or(0));
  return {.run_length = run_length, .nodes = (ranks + ranks_on_node - 1) / ranks_on_node};
}

/// On the other ranks. An empty message is rank 0's question.
RegularLayout await_guess(Network& network, const RankLocation& own) {
  std::string message = network.receive(std::nullopt, Tag::start_up);
  if (message.empty()) {
    send_at_start(network, first_rank, identity_of(own));
    message = network.receive(std::nullopt, Tag::start_up);
  }
  RegularLayout guess;
  Unpacker{message}(guess);
  return guess;
}

/// The number of nodes, their hosts, and the node of each rank.
std::string pack_layout(const std::vector<std::string>& identity_of_rank) {
  std::map<std::string_view, NodeId> node_of_identity;
  std::string hosts;
  std::string nodes;
  for (const std::string& identity : identity_of_rank) {
    const NodeId next{static_cast<int>(node_of_identity.size())};
    const auto [known, is_new] = node_of_identity.emplace(identity, next);
    pack(nodes, known->second);
    if (!is_new) continue;
    std::string_view host;
    Unpacker{identity}(host);
    pack(hosts, host);
  }
  return packed(node_of_identity.size()) + hosts + nodes;
}

Layout unpack_layout(std::string_view bytes) {
  Unpacker unpack{bytes};
  std::size_t nodes = 0;
  unpack(nodes);
  Layout layout{.hosts = std::vector<std::string>(nodes)};
  for (std::string& host : layout.hosts) unpack(host);
  while (!unpack.empty()) unpack(layout.node_of_rank.emplace_back());
  return layout;
}

}  // namespace

// Every collective of MPI, MPI_Comm_split_type included, sends between ranks whose rails may not reach each
// other. So rank 0 guesses the layout from its own node, and the ranks' locations are gathered along the tree
// of that guess. A wrong guess makes this one exchange cross rails, but the layout that it yields is right.
Layout discover_layout(Network& network, const RankLocation& own) {
  const RegularLayout guess =
      network.rank() == first_rank ? guess_layout(network, own) : await_guess(network, own);
  Comm guessed{network, Tag::world, world_tree({.node_of_rank = guess.node_of_rank(network.size())})};
  for (const WorldRank child : guessed.children_of(guessed.rank()))
    send_at_start(network, child, packed(guess));
  network.flush(Tag::start_up);

  const std::vector<std::string> identities = guessed.gather(identity_of(own));
  return unpack_layout(guessed.broadcast(pack_layout(identities)));
}

std::unique_ptr<Comm> comm_across_nodes(Network& network, const std::vector<WorldRank>& ranks, int children) {
  std::vector<Comm::Member> members;
  for (NodeId node; node.index() < ranks.size(); ++node)
    members.push_back({ranks[node.index()], parent_node(node, children).value()});
  return std::make_unique<Comm>(network, Tag::lane, std::move(members));
}

std::vector<Comm::Member> world_tree(const Layout& layout) {
  std::vector<int> first_rank_of_node;
  std::vector<Comm::Member> members;
  for (const NodeId node : layout.node_of_rank) {
    const int rank = static_cast<int>(members.size());
    ensure(node.index() <= first_rank_of_node.size(), "nodes are numbered in the order of their first ranks");
    const bool is_first = node.index() == first_rank_of_node.size();
    if (is_first) first_rank_of_node.push_back(rank);
    const NodeId node_of_parent = is_first ? parent_node(node, children_per_node) : node;
    const WorldRank world_rank = layout.world_ranks.empty() ? WorldRank{rank} : layout.world_ranks[rank];
    members.push_back({world_rank, first_rank_of_node[node_of_parent.index()]});
  }
  return members;
}

}  // namespace datastage
