#include "datastage/rules/destination.hpp"

#include <fmt/core.h>

#include <functional>

#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// What all nodes find at DEST.
class DestinationStatuses {
 public:
  DestinationStatuses(std::span<const DestinationStatus> statuses, std::span<const std::string> hosts)
      : statuses_{statuses}, hosts_{hosts} {
    ensure(statuses.size() == hosts.size(), "each node has said what it finds at DEST");
  }

  [[nodiscard]] bool anywhere(bool DestinationStatus::*fact) const {
    return std::ranges::any_of(statuses_, std::mem_fn(fact));
  }

  /// As format_hosts() gives them, or "" if there are none.
  [[nodiscard]] std::string hosts_where(const std::function<bool(DestinationStatus)>& holds) const {
    std::vector<std::string> found;
    for (std::size_t node = 0; node < hosts_.size(); ++node) {
      if (holds(statuses_[node])) found.push_back(hosts_[node]);
    }
    return format_hosts(std::move(found));
  }

 private:
  std::span<const DestinationStatus> statuses_;
  std::span<const std::string> hosts_;
};

/// Whether the operands are meant to go inside DEST, be it a directory or not.
bool is_meant_as_directory(Form form, const std::string& destination, const Operand& first_operand,
                           std::size_t operand_count, const DestinationStatuses& nodes) {
  if (form == Form::directory) return true;
  const bool is_named_as_directory = !is_proper_name(name_of(destination));
  const bool cannot_be_the_copy = is_named_as_directory && first_operand.kind != Kind::directory;
  if (form == Form::exact) {
    if (!cannot_be_the_copy) return false;
    throw Error{Exit::usage, fmt::format("-T cannot make the directory {} a copy of the file {}",
                                         quote(destination), quote(first_operand.typed))};
  }
  if (operand_count > 1) {
    if (is_named_as_directory || nodes.anywhere(&DestinationStatus::exists)) return true;
    throw Error{Exit::usage, fmt::format("target {} is not a directory; to have it created, name it with -t",
                                         quote(destination))};
  }
  if (cannot_be_the_copy) return true;
  if (nodes.anywhere(&DestinationStatus::recorded_as_copy)) return false;
  if (!nodes.anywhere(&DestinationStatus::is_directory)) return false;
  if (nodes.anywhere(&DestinationStatus::recorded_as_directory) || first_operand.is_merged()) return true;

  const std::string others = nodes.hosts_where([](DestinationStatus status) { return !status.is_directory; });
  if (others.empty()) return true;
  throw Error{
      Exit::usage,
      fmt::format("{} is a directory on {} but not on {}, so the copies would differ; use -T to make it "
                  "the copy, or -t to put the copy inside it",
                  quote(destination), nodes.hosts_where(&DestinationStatus::is_directory), others)};
}

}  // namespace

bool goes_inside(Form form, const std::string& destination, const Operand& first_operand,
                 std::size_t operand_count, std::span<const DestinationStatus> statuses,
                 std::span<const std::string> hosts) {
  const DestinationStatuses nodes{statuses, hosts};
  if (!is_meant_as_directory(form, destination, first_operand, operand_count, nodes)) return false;
  const std::string blocked =
      nodes.hosts_where([](DestinationStatus status) { return status.exists && !status.is_directory; });
  if (blocked.empty()) return true;
  throw Error{Exit::usage, fmt::format("target {} is not a directory on {}", quote(destination), blocked)};
}

}  // namespace datastage
