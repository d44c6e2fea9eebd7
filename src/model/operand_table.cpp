#include "datastage/model/operand_table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/assert.hpp"

// A row's parent is the operand's directory as it was typed, a NUL, and the real directory. Its name is the
// operand's kind, its name as typed and, if it is renamed, a NUL and its real path.

namespace datastage {
namespace {

/// The text before the first NUL, and that after it.
std::pair<std::string_view, std::string_view> cut_at_nul(std::string_view text) {
  const std::size_t cut = text.find('\0');
  if (cut == std::string_view::npos) return {text, {}};
  return {text.substr(0, cut), text.substr(cut + 1)};
}

/// Whether OperandTable::of() could tell the operand from its parent and any of its entries. A renamed file
/// has its real path in its entry.
bool follows_from_entries(const Operand& operand) {
  const bool ends_in_its_name = name_of(without_final_slashes(operand.typed)) == name_of(operand.name);
  if (operand.is_merged() || !ends_in_its_name) return false;
  return operand.kind == Kind::file || !operand.is_renamed();
}

}  // namespace

void OperandTable::add(Operand operand) {
  operand.index = size_++;
  if (are_all_merged_) operand.name.clear();
  if (operand.index >= held_by_all) {
    const SplitPath typed = split_path(operand.typed);
    std::string parent = std::string{typed.parent} + '\0';
    std::string row = packed(operand.kind).append(typed.name);
    if (operand.is_renamed()) {
      row.append(nul).append(operand.real);
    } else {
      parent.append(parent_of(operand.real));
    }
    rows_.add({parent, row});
    if (follows_from_entries(operand)) return;
  }
  in_full_.emplace(operand.index, std::move(operand));
}

Operand OperandTable::with_staged_path(Operand operand) const {
  if (is_kept_apart_) {
    operand.staged = fmt::format("/{:010}", operand.index);
  } else {
    operand.staged = size_ > 1 ? operand.name : "";
  }
  return operand;
}

Operand OperandTable::from_row(std::uint32_t index, std::uint32_t parent, std::string_view row) const {
  if (const auto full = in_full_.find(index); full != in_full_.end()) return with_staged_path(full->second);
  const auto [typed_parent, real_parent] = cut_at_nul(rows_.parent(parent));
  const auto [typed_name, renamed_path] = cut_at_nul(row.substr(sizeof(Kind)));
  Operand operand{.index = index, .parent = parent};
  Unpacker{row}(operand.kind);
  operand.typed.append(typed_parent).append(typed_name);
  operand.name = joined("", without_final_slashes(typed_name));
  operand.real = renamed_path.empty() ? std::string{real_parent} + operand.name : std::string{renamed_path};
  return with_staged_path(std::move(operand));
}

Operand OperandTable::operator[](std::uint32_t index) const {
  if (const auto full = in_full_.find(index); full != in_full_.end()) return with_staged_path(full->second);
  return from_row(index, rows_.parent_id(index - held_by_all), rows_.name(index - held_by_all));
}

Operand OperandTable::of(const Entry& entry) const {
  if (entry.operand < held()) return (*this)[entry.operand];
  const std::string_view path = entry.path();
  const std::string_view name = path.substr(0, path.find('/', 1));
  std::string row = packed(Kind{}).append(name_of(name));
  if (entry.kind == Kind::file && name == path) row.append(nul).append(entry.detail());
  return from_row(entry.operand, entry.operand_parent, row);
}

std::string OperandTable::pack_row(std::uint32_t index) const {
  ensure(index >= held_by_all, "an operand that is packed as a row has one");
  return packed(index, rows_.parent_id(index - held_by_all), rows_.name(index - held_by_all));
}

Operand OperandTable::unpack_row(std::string_view bytes) const {
  std::uint32_t index = 0;
  std::uint32_t parent = 0;
  std::string_view row;
  Unpacker{bytes}(index, parent, row);
  return from_row(index, parent, row);
}

std::string OperandTable::describe() const {
  std::string description = packed(size_, overlap_, is_kept_apart_, rows_.pack_parents());
  for (const auto& [index, operand] : in_full_) operand.pack_into(description);
  return description;
}

OperandTable OperandTable::from_description(std::string_view description) {
  OperandTable table;
  Unpacker unpack{description};
  std::string_view parents;
  unpack(table.size_, table.overlap_, table.is_kept_apart_, parents);
  table.rows_.unpack_parents(parents);
  while (!unpack.empty()) {
    Operand operand;
    operand.unpack_from(unpack);
    table.in_full_.emplace(operand.index, std::move(operand));
  }
  return table;
}

void OperandTable::drop_rows() {
  if (size_ > held_by_all) *this = from_description(describe());
}

void OperandTable::build_indexes() {
  ensure(held() == size_ && by_staged_.empty(), "a table is indexed once, when it is complete");
  by_staged_.reserve(size_);
  by_real_.reserve(size_);
  for (std::uint32_t index = 0; index < size_; ++index) {
    const Operand operand = (*this)[index];
    by_staged_.emplace_back(tag_of(operand.staged), index);
    by_real_.emplace_back(tag_of(operand.real), index);
    if (size_ > 1 && operand.staged.empty()) overlap_ = true;
  }
  std::ranges::sort(by_staged_);
  std::ranges::sort(by_real_);

  for (std::size_t at = 1; at < by_staged_.size() && !overlap_; ++at) {
    const auto [tag, index] = by_staged_[at];
    if (tag == by_staged_[at - 1].first) overlap_ = first_with_name_of((*this)[index]).index != index;
  }
}

std::optional<Operand> OperandTable::find(const Index& index, std::string_view path,
                                          const Accept& accept) const {
  if (index.size() < size_) throw ListNotHeld{};
  const std::uint32_t tag = tag_of(path);
  auto match = std::ranges::lower_bound(index, tag, {}, &Index::value_type::first);
  for (; match != index.end() && match->first == tag; ++match) {
    if (Operand operand = (*this)[match->second]; accept(operand)) return operand;
  }
  return std::nullopt;
}

std::optional<Operand> OperandTable::find_staged(std::string_view staged, const Accept& accept) const {
  return find(by_staged_, staged,
              [&](const Operand& operand) { return operand.staged == staged && accept(operand); });
}

std::optional<Operand> OperandTable::find_real(std::string_view real) const {
  return find(by_real_, real, [&](const Operand& operand) { return operand.real == real; });
}

Operand OperandTable::first_with_name_of(const Operand& operand) const {
  return find_staged(operand.staged, [](const Operand& /*any*/) { return true; }).value_or(operand);
}

void OperandTable::refuse_clashes() const {
  if (!overlap_ || are_all_merged_) return;
  for (std::uint32_t index = 0; index < size_; ++index) {
    const Operand operand = (*this)[index];
    const Operand first = first_with_name_of(operand);
    const bool are_directories = first.kind == Kind::directory && operand.kind == Kind::directory;
    if (first.real == operand.real || are_directories) continue;
    throw Error{Exit::usage, fmt::format("{} and {} would both become {}", quote(first.typed),
                                         quote(operand.typed), quote(name_of(operand.staged)))};
  }
}

std::string source_path(const OperandTable& operands, const Entry& entry) {
  if (entry.kind == Kind::file && !entry.detail().empty()) return std::string{entry.detail()};
  const Operand operand = operands.of(entry);
  return extended(operand.real, operand.within(entry.path()));
}

std::string typed_path(const OperandTable& operands, const Entry& entry) {
  const Operand operand = operands.of(entry);
  return extended(operand.typed, operand.within(entry.path()));
}

}  // namespace datastage
