#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "datastage/model/operand.hpp"
#include "datastage/model/path_list.hpp"

namespace datastage {

/// Thrown on a rank that asks something which only the list on its node's leader can tell.
struct ListNotHeld : std::logic_error {
  ListNotHeld() : std::logic_error{"internal error: this rank does not hold the list"} {}
};

/// The operands of a run, of which a list can bring millions.
///
/// Every rank holds the first operands in full, and the parent directories of the others. With those it can
/// tell the operand of any entry. The names of the others are the table's `rows()`, which only each node's
/// leader holds. Where the table has no rows, it is complete on every rank.
class OperandTable {
 public:
  static constexpr std::uint32_t held_by_all = 1024;

  /// Appends an operand. The table sets its `staged`, `index` and `parent`.
  void add(Operand operand);
  /// Gives each operand a directory of its own in the staged tree, so that entries sort by operand.
  void keep_apart() { is_kept_apart_ = true; }
  /// Treats each operand that is added from now on as "SOURCE/.".
  void merge_all() { are_all_merged_ = true; }

  /// Prepares a complete table for overlap() and the searches.
  void build_indexes();

  /// All but the rows, for the other ranks.
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] static OperandTable from_description(std::string_view description);
  [[nodiscard]] PathList& rows() { return rows_; }
  /// Frees what only a complete table needs, if the table has rows.
  void drop_rows();

  // For every rank.
  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] Operand front() const { return (*this)[0]; }
  /// Whether operands are merged, so that their entries can overwrite each other.
  [[nodiscard]] bool overlap() const { return overlap_; }
  /// The operand that an entry came from. Its `kind` is not set, and its `typed` may lack final slashes.
  [[nodiscard]] Operand of(const Entry& entry) const;
  /// The operands before this index are those that this rank can get by their index.
  [[nodiscard]] std::uint32_t held() const { return std::min(size_, held_by_all + rows_.size()); }
  [[nodiscard]] Operand operator[](std::uint32_t index) const;
  /// Operand `index` in few bytes, for unpack_row() on any rank.
  [[nodiscard]] std::string pack_row(std::uint32_t index) const;
  [[nodiscard]] Operand unpack_row(std::string_view bytes) const;

  // These throw ListNotHeld unless the table is complete.
  using Accept = std::function<bool(const Operand&)>;
  /// The first operand with this path in the staged tree that `accept` takes.
  [[nodiscard]] std::optional<Operand> find_staged(std::string_view staged, const Accept& accept) const;
  /// The first operand with this real path.
  [[nodiscard]] std::optional<Operand> find_real(std::string_view real) const;
  /// Throws Error if different operands would get one name, unless they are directories, which cp merges.
  void refuse_clashes() const;

 private:
  /// Pairs of a path's tag_of() and its operand's index, sorted.
  using Index = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

  [[nodiscard]] Operand from_row(std::uint32_t index, std::uint32_t parent, std::string_view row) const;
  [[nodiscard]] Operand with_staged_path(Operand operand) const;
  [[nodiscard]] Operand first_with_name_of(const Operand& operand) const;
  [[nodiscard]] std::optional<Operand> find(const Index& index, std::string_view path,
                                            const Accept& accept) const;

  std::uint32_t size_ = 0;
  bool overlap_ = false;
  bool is_kept_apart_ = false;
  bool are_all_merged_ = false;
  /// By index: the first operands, and the directories whose real path does not follow from their name.
  std::map<std::uint32_t, Operand> in_full_;
  PathList rows_;
  Index by_staged_;
  Index by_real_;
};

/// Where an entry is in the source.
[[nodiscard]] std::string source_path(const OperandTable& operands, const Entry& entry);

/// An entry's path, starting as the user typed it.
[[nodiscard]] std::string typed_path(const OperandTable& operands, const Entry& entry);

}  // namespace datastage
