#include "datastage/stage/remove_together.hpp"

#include <fcntl.h>

#include <deque>

#include "datastage/sink/tree.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

/// A tree is cut into this many subtrees, if listing no more directories than this yields them.
constexpr std::size_t wanted_subtrees = 1024;

/// The paths of subtrees below `top`, packed and dealt to `lanes`.
std::vector<std::string> deal_subtrees(const Place& top, int lanes) {
  TreeCursor tree{top.directory, top.name, IfClosed::open_up};
  std::vector<std::string> by_lane(lanes);
  std::size_t dealt = 0;
  const auto deal = [&](std::string_view path) { pack(by_lane[dealt++ % lanes], path); };

  std::deque<std::string> ahead{""};
  for (std::size_t listed = 0; !ahead.empty(); ahead.pop_front()) {
    const std::string& path = ahead.front();
    const bool wants_more = listed < wanted_subtrees && dealt + ahead.size() < wanted_subtrees;
    if (wants_more && tree.status(path).value_or(Status{}).kind == Kind::directory) {
      const File directory = tree.open(path, O_PATH | O_DIRECTORY);
      open_up(directory);
      directory.list([&](std::string_view name) { ahead.push_back(joined(path, name)); });
      ++listed;
    } else if (!path.empty()) {
      deal(path);
    }
  }
  return by_lane;
}

}  // namespace

void remove_together(Job& job, const File& parent, const std::string& name) {
  Comm& node_comm = *job.cluster().node_comm;
  std::vector<std::string> by_lane(node_comm.size());
  job.step_on_leaders([&] {
    if (parent) by_lane = deal_subtrees({parent, name}, node_comm.size());
  });
  const std::vector<std::string> mine{node_comm.scatter(std::move(by_lane))};
  job.step([&] {
    const std::vector<std::string_view> paths = unpack_texts(mine);
    job.threads().for_runs(paths.size(), 1 + paths.size() / wanted_subtrees,
                           [&](std::size_t begin, std::size_t end) {
                             TreeCursor tree{parent, name, IfClosed::open_up};
                             for (std::size_t at = begin; at < end; ++at) {
                               const Place place = tree.at(paths[at]);
                               remove_tree(place.directory, place.name);
                             }
                           });
  });
  job.step_on_leaders([&] {
    if (parent) remove_tree(parent, name);
  });
}

}  // namespace datastage
