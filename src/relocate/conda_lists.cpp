#include "datastage/relocate/conda_lists.hpp"

#include <nlohmann/json.hpp>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// "" unless the object has a string of that name.
std::string json_text(const nlohmann::json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

Format format_named(std::string_view name) {
  if (name == "text") return Format::text;
  return name == "binary" ? Format::binary : Format::text_or_binary;
}

std::optional<ListedFile> file_with_prefix(const nlohmann::json& file) {
  ListedFile listed{json_text(file, "_path"), format_named(json_text(file, "file_mode")),
                    json_text(file, "prefix_placeholder")};
  const std::string type = json_text(file, "path_type");
  // mamba does not record placeholders. But a file differs from its package's only by the prefix.
  const std::string installed_hash = json_text(file, "sha256_in_prefix");
  const bool is_changed =
      type == "hardlink" && !installed_hash.empty() && installed_hash != json_text(file, "sha256");
  const bool has_prefix = !listed.placeholder.empty() || is_changed || type == "unix_python_entry_point";
  return has_prefix ? std::optional{std::move(listed)} : std::nullopt;
}

/// Python keeps a file name's byte that is not UTF-8 as a code point from U+DC80 on.
void append_code_point(std::string& text, std::uint32_t code) {
  if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) return text.push_back(static_cast<char>(code));
  const unsigned further_bytes = 1U + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  text.push_back(static_cast<char>(0xff80U >> further_bytes | code >> 6 * further_bytes));
  for (unsigned left = further_bytes; left-- > 0;)
    text.push_back(static_cast<char>(0x80U | (code >> 6 * left & 0x3fU)));
}

/// Reads what Python's repr() writes.
class ReprReader {
 public:
  explicit ReprReader(std::string_view text) : rest_{text} {}

  /// Skips white space. Returns whether `symbol` comes next, and then skips that too.
  bool take(char symbol) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \r\n"), rest_.size()));
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool take_string(std::string& text) {
    take('u');
    const char closing = take('"') ? '"' : '\'';
    if (closing == '\'' && !take('\'')) return false;
    while (!rest_.empty()) {
      const char byte = next(1)[0];
      if (byte == closing) return true;
      if (byte != '\\') {
        text += byte;
      } else if (!take_escape(text)) {
        return false;
      }
    }
    return false;
  }

 private:
  std::string_view next(std::size_t count) {
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  bool take_escape(std::string& text) {
    const std::string_view letter = next(1);
    if (letter.empty()) return false;
    if (const std::size_t known = std::string_view{"nrt\\'\""}.find(letter); known != std::string::npos) {
      text += "\n\r\t\\'\""[known];
      return true;
    }
    const std::size_t width = std::string_view{"xuU"}.find(letter);  // Of 2, 4 or 8 digits.
    const auto code = width == std::string::npos ? std::nullopt : parse_number(next(2U << width), 16);
    if (code) append_code_point(text, static_cast<std::uint32_t>(*code));
    return code.has_value();
  }

  std::string_view rest_;
};

}  // namespace

std::optional<std::vector<ListedFile>> parse_conda_meta(std::string_view json) {
  const auto package = nlohmann::json::parse(json, nullptr, false);
  if (!package.is_object()) return std::nullopt;
  std::vector<ListedFile> files;
  if (const nlohmann::json::json_pointer paths{"/paths_data/paths"}; package.contains(paths)) {
    for (const nlohmann::json& file : package[paths]) {
      if (auto listed = file_with_prefix(file)) files.push_back(std::move(*listed));
    }
  } else if (package.contains("files")) {
    // An old record has only the names, so any of them may hold the prefix.
    for (const nlohmann::json& path : package["files"]) {
      if (path.is_string() && !path.get_ref<const std::string&>().ends_with(".pyc"))
        files.push_back({path.get<std::string>()});
    }
  }
  return files;
}

std::optional<std::vector<ListedFile>> parse_conda_unpack(std::string_view script) {
  constexpr std::string_view start = "\n_prefix_records = [";
  const std::size_t at = script.find(start);
  if (at == std::string::npos) return std::nullopt;
  std::vector<ListedFile> files;
  for (ReprReader reader{script.substr(at + start.size())}; !reader.take(']'); reader.take(',')) {
    ListedFile& file = files.emplace_back();
    std::string mode;
    const bool is_record = reader.take('(') && reader.take_string(file.path) && reader.take(',') &&
                           reader.take_string(file.placeholder) && reader.take(',') &&
                           reader.take_string(mode) && reader.take(')');
    if (!is_record) return std::nullopt;
    file.format = format_named(mode);
  }
  return files;
}

}  // namespace datastage
