#include "datastage/walk/list_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "datastage/model/entry.hpp"
#include "datastage/sys/hasher.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Far longer than any path, so the first piece of a list shows what ends its names.
constexpr std::size_t list_piece_bytes = 1_MiB;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// From the current position, so that it works on pipes too. It falls short only at the end of the file.
std::string next_piece(const File& file) {
  std::string piece(list_piece_bytes, '\0');
  std::size_t done = 0;
  const auto read_more = [&](int descriptor) { return read(descriptor, &piece[done], piece.size() - done); };
  while (done < piece.size()) {
    const std::int64_t count = file.call("read", {}, read_more);
    if (count == 0) break;
    done += count;
  }
  piece.resize(done);
  return piece;
}

/// After the last separator, or 0. Only the latest piece of `text` can have one.
std::size_t end_of_whole_names(std::string_view text, std::string_view separators) {
  const std::size_t piece_begin = text.size() - std::min(text.size(), list_piece_bytes);
  const std::size_t last = text.substr(piece_begin).find_last_of(separators);
  return last == std::string_view::npos ? 0 : piece_begin + last + 1;
}

}  // namespace

ListFile::ListFile(const std::string& path, std::uint64_t most_names)
    : path_{path}, file_{path == "-" ? "/dev/stdin" : path, O_RDONLY, Exit::usage}, most_names_{most_names} {
  read_piece();
  if (unsplit_.starts_with("\xFF\xFE") || unsplit_.starts_with("\xFE\xFF")) {
    throw Error{Exit::usage, fmt::format("{} is UTF-16; save it as UTF-8", quote(path))};
  }
  is_split_at_nul_ = unsplit_.find(nul) != std::string::npos;
  if (!is_split_at_nul_ && unsplit_.starts_with(byte_order_mark)) unsplit_.erase(0, byte_order_mark.size());
  find_names();
  if (names_.empty()) throw Error{Exit::usage, fmt::format("{} lists nothing", quote(path))};
}

void ListFile::read_piece() {
  const std::string piece = next_piece(file_);
  is_at_end_ = piece.size() < list_piece_bytes;
  unsplit_ += piece;
}

void ListFile::find_names() {
  const std::string_view separators = is_split_at_nul_ ? nul : "\r\n";
  names_.clear();
  while (names_.empty() && !(is_at_end_ && unsplit_.empty())) {
    const std::size_t end = is_at_end_ ? unsplit_.size() : end_of_whole_names(unsplit_, separators);
    text_ = unsplit_.substr(0, end);
    unsplit_.erase(0, end);
    names_ = split(text_, separators);
    if (!is_split_at_nul_) {
      // With a NUL, the list has no lines, and all that came before is one name.
      if (text_.find(nul) != std::string::npos) {
        throw io_error(Exit::source, "stat the first name in", path_, ENAMETOOLONG);
      }
      std::ranges::transform(names_, names_.begin(), trimmed);
      std::erase(names_, "");
    }
    if (!is_at_end_) read_piece();
  }
}

void ListFile::for_each_name(const std::function<void(std::string_view)>& visit) {
  for (std::uint64_t count = 0; !names_.empty(); find_names()) {
    count += names_.size();
    if (count > most_names_) throw too_many_entries(most_names_);
    std::ranges::for_each(names_, visit);
  }
}

std::string peek_at_list(const std::string& path) {
  if (path == "-") return {};
  const auto status = File::working_directory(Exit::usage).target_of(path);
  if (!status) return path;
  return status->kind == Kind::file ? std::string{ListFile{path, max_entries}.first_name()} : "";
}

Digest digest_of_list(const std::string& path) {
  const File file{path, O_RDONLY, Exit::usage};
  Hasher hasher;
  for (std::string piece = next_piece(file); !piece.empty(); piece = next_piece(file)) hasher.add(piece);
  return hasher.digest();
}

}  // namespace datastage
