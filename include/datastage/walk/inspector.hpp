#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "datastage/model/operand.hpp"
#include "datastage/rules/selection.hpp"
#include "datastage/source/source.hpp"
#include "datastage/walk/problems.hpp"
#include "datastage/walk/resolve.hpp"

namespace datastage {

enum class Links : std::uint8_t { follow_outward, follow_all, keep_all };

/// A directory that the walk has reached.
struct Folder {
  /// A link to a directory that was followed on the way here.
  struct Detour {
    std::string staged;  ///< The link's path in the staged tree.
    std::string from;    ///< The real directory that holds the link.
    std::string real;    ///< Where it leads.
  };

  std::uint32_t operand = 0;
  std::string staged;
  std::vector<Detour> detours;
};

/// What inspecting some names yields.
struct Findings {
  std::string entries;  ///< As Entry::append_to() writes them.
  std::vector<Folder> folders;
};

struct WalkRules {
  Links links = Links::follow_outward;
  std::optional<std::uint16_t> mode;  ///< --chmod
  std::int32_t finder = Entry::no_node;
  std::string host;  ///< To put before messages.
};

/// Applies the copy rules to one name at a time. Threads may share it.
class Inspector {
 public:
  Inspector(Source& source, const std::vector<Operand>& operands, const Selection& selection, WalkRules rules)
      : source_{source}, operands_{operands}, selection_{selection}, rules_{std::move(rules)} {}

  // What goes wrong in these three is added to `errors`.
  void inspect_operand(std::uint32_t operand, Findings& out);
  void list(const Folder& folder, const std::function<void(std::string_view)>& visit);
  void inspect(const Folder& folder, std::string_view name, Findings& out);

  Problems errors;
  Problems warnings;

 private:
  [[nodiscard]] Folder::Detour innermost(const Folder& folder) const;
  [[nodiscard]] std::string real_path(const Folder& folder) const;
  [[nodiscard]] std::string_view within_operand(const Folder& folder) const;
  [[nodiscard]] std::optional<std::string> staged_path(const Folder& folder, const Resolved& target) const;
  [[nodiscard]] bool works_as_written(const Folder& folder, std::string_view text,
                                      const Resolved& target) const;
  [[nodiscard]] std::optional<std::string> text_within_tree(const Folder& folder, const std::string& text,
                                                            const Resolved& target);
  [[nodiscard]] std::uint64_t link_group(const std::string& path, const Status& status);
  void inspect_link(const Folder& folder, Folder link, const Status& status, Findings& out);
  void add(Folder place, const Status& status, Findings& out, std::string_view link_text = {});
  void noting_errors(const std::function<void()>& work);

  Source& source_;
  const std::vector<Operand>& operands_;
  const Selection& selection_;
  WalkRules rules_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> volumes_;
};

}  // namespace datastage
