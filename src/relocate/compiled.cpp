#include "datastage/relocate/compiled.hpp"

#include "datastage/relocate/siphash.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

// The header is that of PEP 552, and the rest is in the format of CPython's Python/marshal.c.

constexpr std::size_t pyc_flags_offset = 4;
constexpr std::size_t pyc_fingerprint_offset = 8;
constexpr std::size_t pyc_header_bytes = 16;
/// The first flag. The second says that Python checks the hash.
constexpr char pyc_is_hash_based = 1;

// The magic numbers of the first releases.
constexpr std::uint32_t python_3_7_magic = 3394;
constexpr std::uint32_t python_3_8_magic = 3413;
constexpr std::uint32_t python_3_11_magic = 3495;

/// Set in an object's type if a later one refers to it.
constexpr unsigned marshal_reference_flag = 0x80;

std::string to_little_endian(std::uint64_t value, std::size_t count = 4) {
  std::string bytes;
  for (; bytes.size() < count; value >>= 8U) bytes += static_cast<char>(value);
  return bytes;
}

/// Goes through the objects of a compiled module, and edits the strings. No object holds another's offset, so
/// a string may change its length.
class MarshalEditor {
 public:
  struct UnknownFormat : std::exception {};

  MarshalEditor(std::string_view compiled, const std::vector<PrefixChange>& changes)
      : compiled_{compiled}, changes_{changes}, magic_{from_little_endian(compiled.substr(0, 2))} {}

  /// Throws UnknownFormat.
  void add_edits(Edits& edits) {
    for (ahead_ = {{.objects = 1}}; !ahead_.empty();) {
      if (ahead_.back().objects == 0) {
        take(ahead_.back().bytes_after);
        ahead_.pop_back();
      } else {
        --ahead_.back().objects;
        take_object(edits);
      }
    }
    if (at_ != compiled_.size()) throw UnknownFormat{};
  }

 private:
  /// Objects that are yet to come, and plain bytes after them.
  struct Sequence {
    std::uint64_t objects = 0;
    std::uint64_t bytes_after = 0;
  };

  std::string_view take(std::uint64_t count) {
    if (count > compiled_.size() - at_) throw UnknownFormat{};
    at_ += count;
    return compiled_.substr(at_ - count, count);
  }
  std::uint64_t take_number(std::size_t bytes) { return from_little_endian(take(bytes)); }

  void take_object(Edits& edits) {
    const std::size_t start = at_;
    switch (take_number(1) & ~marshal_reference_flag) {
      case 'N':
      case 'F':
      case 'T':
      case 'S':
      case '.': break;  // Singletons
      case 'i':
      case 'r': take(4); break;   // A small integer, or a reference
      case 'g': take(8); break;   // A float
      case 'y': take(16); break;  // A complex number
      case 'l': take(2 * std::abs(std::int64_t{static_cast<std::int32_t>(take_number(4))})); break;
      case ')': ahead_.push_back({take_number(1)}); break;  // A short tuple
      case '(':
      case '>': ahead_.push_back({take_number(4)}); break;  // A tuple, or a frozen set
      case ':': ahead_.push_back({3}); break;               // A slice
      case 'c': take_code(); break;
      case 's': take_string(start, 4, 's', edits); break;  // Bytes
      case 'z': take_string(start, 1, 'u', edits); break;  // Short ASCII
      case 'a':
      case 'u': take_string(start, 4, 'u', edits); break;  // ASCII, or UTF-8
      case 'Z': take_string(start, 1, 't', edits); break;  // The same three, interned
      case 'A':
      case 't': take_string(start, 4, 't', edits); break;
      default: throw UnknownFormat{};
    }
  }

  /// A code object has counts and flags, eight objects, its first line's number, and its tables.
  void take_code() {
    const bool has_six_counts = magic_ >= python_3_8_magic && magic_ < python_3_11_magic;
    take(has_six_counts ? 24 : 20);
    ahead_.push_back({.objects = magic_ >= python_3_11_magic ? 2U : 1U});
    ahead_.push_back({.objects = 8, .bytes_after = 4});
  }

  /// `general_type` is the type of the same meaning that can hold any text.
  void take_string(std::size_t start, std::size_t length_bytes, unsigned general_type, Edits& edits) {
    const std::string_view text = take(take_number(length_bytes));
    const std::string changed = with_new_prefixes(text, changes_);
    if (changed == text) return;
    const unsigned type =
        general_type | (static_cast<unsigned char>(compiled_[start]) & marshal_reference_flag);
    edits.push_back({start, std::string{compiled_.substr(start, at_ - start)},
                     static_cast<char>(type) + to_little_endian(changed.size()) + changed});
  }

  const std::string_view compiled_;
  const std::vector<PrefixChange>& changes_;
  const std::uint64_t magic_;
  std::size_t at_ = pyc_header_bytes;
  std::vector<Sequence> ahead_;
};

/// What the header of `compiled` would hold if it were made from this text.
std::string fingerprint_of(std::string_view compiled, std::string_view text, std::int64_t mtime_seconds) {
  if ((compiled[pyc_flags_offset] & pyc_is_hash_based) == 0)
    return to_little_endian(mtime_seconds) + to_little_endian(text.size());
  const std::uint64_t key = from_little_endian(compiled.substr(0, 4));
  const bool has_fewer_rounds = from_little_endian(compiled.substr(0, 2)) >= python_3_11_magic;
  return to_little_endian(has_fewer_rounds ? siphash(key, text, 1, 3) : siphash(key, text, 2, 4), 8);
}

/// Python ignores a file with a wrong magic number.
Edits invalidate_compiled(std::string_view compiled) {
  return {{0, std::string{compiled.substr(0, 2)}, std::string(2, '\0')}};
}

}  // namespace

std::optional<std::string> module_of_compiled(std::string_view path) {
  const std::string_view directory = parent_of(path);
  if (!path.ends_with(".pyc") || name_of(directory) != "__pycache__") return std::nullopt;
  const std::string_view name = name_of(path);
  return joined(parent_of(directory), name.substr(0, name.find('.'))) + ".py";
}

Edits relocate_compiled(std::string_view compiled, const ChangedModule& module,
                        const std::vector<PrefixChange>& changes) try {
  if (compiled.size() < pyc_header_bytes) return {};
  if (from_little_endian(compiled.substr(0, 2)) < python_3_7_magic) return invalidate_compiled(compiled);

  const std::string found{compiled.substr(pyc_fingerprint_offset, pyc_header_bytes - pyc_fingerprint_offset)};
  const std::string wanted = fingerprint_of(compiled, module.new_text, module.mtime_seconds);
  const bool is_never_checked = compiled[pyc_flags_offset] == pyc_is_hash_based;
  const bool is_current = found == fingerprint_of(compiled, module.old_text, module.mtime_seconds);
  // One that is out of date must not become valid by chance.
  if (!is_current && !is_never_checked) return found == wanted ? invalidate_compiled(compiled) : Edits{};

  Edits edits;
  if (is_current && found != wanted) edits.push_back({pyc_fingerprint_offset, found, wanted});
  MarshalEditor{compiled, changes}.add_edits(edits);
  return edits;
} catch (const MarshalEditor::UnknownFormat&) {
  return invalidate_compiled(compiled);
}

}  // namespace datastage
