#include "datastage/rules/destination.hpp"

#include <fmt/core.h>

namespace datastage {

bool goes_inside(Form form, const std::string& destination, std::span<const Operand> operands,
                 std::span<const DestinationStatus> statuses, std::span<const std::string> hosts) {
  const auto hosts_where = [&](const auto& holds) {
    std::vector<std::string> found;
    for (std::size_t node = 0; node < hosts.size(); ++node) {
      if (holds(statuses[node])) found.push_back(hosts[node]);
    }
    return format_hosts(std::move(found));
  };
  const auto anywhere = [&](bool DestinationStatus::*fact) {
    return std::ranges::any_of(statuses, std::mem_fn(fact));
  };
  const auto inside = [&] {
    const std::string blocked =
        hosts_where([](DestinationStatus seen) { return seen.exists && !seen.is_directory; });
    if (blocked.empty()) return true;
    throw Error{Exit::usage, fmt::format("target {} is not a directory on {}", quote(destination), blocked)};
  };

  if (form == Form::directory) return inside();
  const bool named_as_directory = !is_proper_name(name_of(destination));
  const bool cannot_be_the_copy = named_as_directory && operands.front().kind != Kind::directory;
  if (form == Form::exact) {
    if (!cannot_be_the_copy) return false;
    throw Error{Exit::usage, fmt::format("-T cannot make the directory {} a copy of the file {}",
                                         quote(destination), quote(operands.front().typed))};
  }
  if (operands.size() > 1) {
    if (named_as_directory || anywhere(&DestinationStatus::exists)) return inside();
    throw Error{Exit::usage, fmt::format("target {} is not a directory; to have it created, name it with -t",
                                         quote(destination))};
  }
  if (cannot_be_the_copy) return inside();

  if (anywhere(&DestinationStatus::recorded_as_copy) || !anywhere(&DestinationStatus::is_directory))
    return false;
  const std::string others = hosts_where([](DestinationStatus seen) { return !seen.is_directory; });
  if (others.empty() || anywhere(&DestinationStatus::recorded_as_directory) ||
      operands.front().name.empty()) {
    return inside();
  }
  throw Error{
      Exit::usage,
      fmt::format("{} is a directory on {} but not on {}, so the copies would differ; use -T to make it "
                  "the copy, or -t to put the copy inside it",
                  quote(destination), hosts_where(std::mem_fn(&DestinationStatus::is_directory)), others)};
}

}  // namespace datastage
