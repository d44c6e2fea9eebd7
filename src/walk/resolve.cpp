#include "datastage/walk/resolve.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "datastage/sys/error.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_links_crossed = 40;  // As in Linux.

Error link_cycle(const std::vector<std::string>& links) {
  std::string cycle = quote(links.front());
  for (auto link = links.begin() + 1; link != links.end(); ++link) {
    cycle += " -> " + quote(*link);
    if (std::find(links.begin(), link, *link) != link) break;
  }
  return {Exit::source, fmt::format("cycle of symbolic links: {}", cycle), ELOOP};
}

/// Resolves a path one component at a time.
class Resolution {
 public:
  Resolution(Source& source, std::string_view directory)
      : source_{source}, result_{std::string{without_final_slashes(directory)}} {}

  Resolved follow(std::string_view text) {
    push_components(text);
    while (!components_.empty()) {
      const std::string name = std::move(components_.back());
      components_.pop_back();
      advance(name);
    }
    if (result_.path.empty()) result_.path = "/";
    if (!exists_) result_.status.reset();
    if (exists_ && !result_.status) result_.status = source_.status(result_.path);
    result_.links_crossed = static_cast<int>(links_.size());
    return result_;
  }

 private:
  void push_components(std::string_view text) {
    if (text.starts_with('/')) result_.path.clear();
    if (text.ends_with('/')) components_.emplace_back(".");
    const auto names = split(text, "/");
    components_.insert(components_.end(), names.rbegin(), names.rend());
  }

  void advance(const std::string& name) {
    if (result_.status && result_.status->kind != Kind::directory) {
      result_.through_file = true;
      exists_ = false;
    }
    if (!exists_ && !is_proper_name(name)) result_.stops_midway = true;
    if (name == ".") return;

    result_.status.reset();
    if (name == "..") {
      result_.path.resize(parent_of(result_.path).size());
      return;
    }
    result_.path = joined(result_.path, name);
    if (!exists_) return;
    result_.status = source_.status_if_present(result_.path);
    exists_ = result_.status.has_value();
    if (result_.status && result_.status->kind == Kind::link) cross_link();
  }

  void cross_link() {
    const std::string link = result_.path;
    links_.push_back(source_.prefix() + link);
    if (links_.size() > most_links_crossed) throw link_cycle(links_);
    result_.path = parent_of(link);
    result_.status.reset();
    push_components(source_.read_link(link));
  }

  Source& source_;
  Resolved result_;  ///< So far. Its status is missing where the path has not been looked up.
  bool exists_ = true;
  std::vector<std::string> components_;  ///< That are still to come, the last first.
  std::vector<std::string> links_;       ///< The locations of those that have been crossed.
};

}  // namespace

Resolved resolve(Source& source, std::string_view directory, std::string_view text) {
  return Resolution{source, directory}.follow(text);
}

}  // namespace datastage
