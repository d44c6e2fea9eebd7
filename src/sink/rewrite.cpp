#include "datastage/sink/rewrite.hpp"

#include <fmt/core.h>

namespace datastage {
namespace {

constexpr std::string_view edits_file_prefix = "edits.";

std::string packed_edits(const Edits& edits) {
  std::string bytes;
  for (const Edit& edit : edits) pack(bytes, edit.offset, edit.before, edit.after);
  return bytes;
}

Edits unpacked_edits(std::string_view bytes) {
  Edits edits;
  for (Unpacker unpack{bytes}; !unpack.empty();) {
    Edit& edit = edits.emplace_back();
    unpack(edit.offset, edit.before, edit.after);
  }
  return edits;
}

void visit_rewrites_in(std::string_view file, const VisitRewrite& visit) {
  if (file.size() < sizeof(Digest)) return;
  const std::string_view rewrites = file.substr(sizeof(Digest));
  if (!file.starts_with(packed(digest_of(rewrites)))) return;
  for (Unpacker unpack{rewrites}; !unpack.empty();) {
    Rewrite rewrite;
    std::string_view path;
    std::string_view edits;
    unpack(path, rewrite.identity, rewrite.content, edits);
    rewrite.edits = unpacked_edits(edits);
    visit(rewrite, path);
  }
}

}  // namespace

std::uint64_t size_of_copy(const Entry& file, const Rewrite* rewrite) {
  return rewrite != nullptr ? size_after(rewrite->edits, file.size) : file.size;
}

std::string text_of_copy(const Entry& link, const Rewrite* rewrite) {
  std::string text{link.detail()};
  return rewrite != nullptr ? edited(content_of(std::move(text)), rewrite->edits).read_all() : text;
}

SourceVersion version_of_copy(const Entry& entry, const Rewrite* rewrite) {
  SourceVersion version = entry.version;
  if (rewrite != nullptr) version.state = digest_of(packed_edits(rewrite->edits), version.state);
  return version;
}

Content original_in(const File& copy, const Rewrite* rewrite) {
  const auto read = [&copy](std::uint64_t offset, std::uint64_t count) {
    std::string bytes(count, '\0');
    bytes.resize(copy.read(std::as_writable_bytes(std::span{bytes}), offset));
    return bytes;
  };
  Content content{copy.status().size, read};
  return rewrite != nullptr ? edited(std::move(content), inverse_of(rewrite->edits)) : content;
}

void write_rewrites(const File& record, std::size_t lane,
                    const std::map<std::string_view, const Rewrite*>& by_path) {
  if (by_path.empty()) return;
  std::string rewrites;
  for (const auto& [path, rewrite] : by_path)
    pack(rewrites, path, rewrite->identity, rewrite->content, packed_edits(rewrite->edits));
  File file{record, fmt::format("{}{}", edits_file_prefix, lane), O_WRONLY | O_CREAT | O_EXCL,
            S_IRUSR | S_IWUSR};
  file.append(packed(digest_of(rewrites)) + rewrites);
  file.sync();
  file.close();
}

void read_rewrites(const File& record, const VisitRewrite& visit) try {
  for (const std::string& name : record.names()) {
    if (!name.starts_with(edits_file_prefix)) continue;
    visit_rewrites_in(File{record, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK}.read_all(), visit);
  }
} catch (const Error& error) {
  if (!is_out_of_reach(error.code())) throw;
}

}  // namespace datastage
