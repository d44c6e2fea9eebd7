#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "datastage/source/source.hpp"
#include "datastage/walk/problems.hpp"
#include "datastage/walk/tree_map.hpp"

namespace datastage {

enum class Links : std::uint8_t { follow_outward, follow_all, keep_all };

/// What inspecting some names yields.
struct Findings {
  std::string entries;  ///< As Entry::append_to() writes them.
  std::vector<Spot> folders;
};

struct WalkRules {
  Links links = Links::follow_outward;
  std::optional<std::uint16_t> mode;  ///< --chmod
  std::int32_t finder = Entry::no_node;
  std::string host;                 ///< To put before messages.
  std::optional<std::string> copy;  ///< The root of the staged tree, if the source's links could lead there.
};

/// Applies the copy rules to one name at a time. Threads may share it.
class Inspector {
 public:
  Inspector(Source& source, const std::vector<Operand>& operands, const Selection& selection, WalkRules rules)
      : source_{source},
        operands_{operands},
        selection_{selection},
        map_{operands, selection},
        rules_{std::move(rules)} {}

  // What goes wrong in these three is added to `errors`.
  void inspect_operand(std::uint32_t operand, Findings& out);
  void list(const Spot& folder, const std::function<void(std::string_view)>& visit);
  void inspect(const Spot& folder, std::string_view name, Findings& out);

  Problems errors;
  Problems warnings;

 private:
  void noting_errors(const std::function<void()>& work);
  [[nodiscard]] bool is_chosen(const Spot& spot) const;
  void inspect_link(const Spot& folder, Spot link, const Status& status, Findings& out);
  void follow(Spot link, const std::string& shown, const Resolved& target, Findings& out);
  void add(Spot spot, const Status& status, Findings& out, std::string_view link_text = {});
  void add_file(Entry entry, const Spot& spot, const Status& status, Findings& out);
  [[nodiscard]] std::uint64_t link_group(const std::string& path, const Status& status);

  Source& source_;
  const std::vector<Operand>& operands_;
  const Selection& selection_;
  TreeMap map_;
  WalkRules rules_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> volumes_;  ///< By this host's device number.
};

}  // namespace datastage
