#include "datastage/sink/history.hpp"

namespace datastage {
namespace {

/// More operands come from a list, and were hardly staged one by one before.
constexpr std::size_t most_operands_with_records = 16;

}  // namespace

History::History(const Workspace& workspace, const OperandTable& operands, std::size_t lane,
                 std::size_t lanes, Partial partial)
    : lane_{lane}, lanes_{lanes} {
  if (const File& state = workspace.state()) {
    add_records(state, "", "");
    if (partial == Partial::of_earlier_run && state.status_of(state_name::partial)) {
      unfinished_.push_back(open_directory(state, state_name::partial));
    }
    std::ranges::move(open_generations(state, state_name::salvage), std::back_inserter(unfinished_));
  }

  // "a DIR" and "a b DIR" both write DIR/a, but they are different trees with different records.
  const Target& target = workspace.target();
  const std::string parent{parent_of(target.path)};
  add_records_of_other_tree(state_directory_inside(parent), "", target.path.substr(parent.size()));
  for (const std::string& state : {state_directory_inside(target.path), state_directory_of(target.path)}) {
    if (state != target.state) add_records_of_other_tree(state, "", "");
  }
  if (operands.size() > most_operands_with_records) return;
  for (std::uint32_t index = 0; index < operands.size(); ++index) {
    const Operand operand = operands[index];
    if (!operand.staged.empty()) {
      add_records_of_other_tree(state_directory_of(target.path + operand.staged), operand.staged, "");
    }
  }
}

void History::add_records(const File& state, const std::string& added_prefix,
                          const std::string& removed_prefix) {
  for (File& pending : open_generations(state, state_name::pending)) {
    records_.push_back({std::move(pending), added_prefix, removed_prefix});
  }
  if (!state.status_of(state_name::record)) return;
  records_.push_back({File{state, state_name::record, O_PATH | O_NOFOLLOW}, added_prefix, removed_prefix});
}

void History::add_records_of_other_tree(const std::string& state, const std::string& added_prefix,
                                        const std::string& removed_prefix) try {
  if (const File directory = open_own_state(state)) add_records(directory, added_prefix, removed_prefix);
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;  // This run does not hold the lock of that tree.
}

std::optional<std::string> History::Record::translate(std::string_view path) const {
  const auto rest = below(removed_prefix, path);
  return rest ? std::optional{added_prefix + std::string{*rest}} : std::nullopt;
}

bool History::for_each_row(const VisitRow& visit) const {
  bool intact = true;
  for (const Record& record : records_) {
    const bool is_own = record.added_prefix.empty() && record.removed_prefix.empty();
    const bool is_whole =
        read_rows(record.directory, lane_, lanes_, [&](const Row& row, std::string_view path) {
          if (is_own) return visit(row, path);
          if (const auto own_path = record.translate(path)) visit(row, *own_path);
        });
    if (is_own && !is_whole) intact = false;
  }
  return intact;
}

void History::for_each_block(const std::function<void(const BlockDigest&)>& visit,
                             const std::function<bool()>& has_enough) const {
  const auto read_logs = [&](const File& directory) {
    try {
      for (const std::string& name : BlockLog::names_in(directory, lane_)) {
        if (!has_enough()) BlockLog::read(directory, name, visit);
      }
    } catch (const Error& error) {
      if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
    }
  };
  std::ranges::for_each(unfinished_, read_logs);
  std::ranges::for_each(records_, read_logs, &Record::directory);
}

Rewrites History::find_rewrites(const Manifest& entries, TreeCursor published) const {
  std::map<std::string_view, std::uint32_t> guests;
  for (std::uint32_t index = entries.owned(); index < entries.size(); ++index)
    guests.emplace(entries[index].path(), index);

  Rewrites rewrites;
  for (const Record& record : records_) {
    read_rewrites(record.directory, [&](const Rewrite& rewrite, std::string_view recorded_path) {
      const auto path = record.translate(recorded_path);
      if (!path) return;
      const auto index = guests.contains(*path) ? guests.at(*path) : entries.find(*path);
      if (!index) return;
      const auto status = published.status(*path);
      if (status && stamp_of(*status).identity == rewrite.identity) rewrites.add(*index, rewrite);
    });
  }
  return rewrites;
}

std::optional<TreeCursor> History::unfinished_tree_with(std::string_view path) const {
  for (const File& generation : unfinished_) {
    for (const char* name : {originals_name, state_name::tree}) {
      TreeCursor tree{generation, name};
      if (tree.status(path).value_or(Status{}).kind == Kind::file) return tree;
    }
  }
  return std::nullopt;
}

}  // namespace datastage
