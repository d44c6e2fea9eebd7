#include "datastage/relocate/rpath.hpp"

#include <elf.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// No more is read of a dynamic section or of one of its strings, whatever the file says.
constexpr std::uint64_t most_dynamic_bytes = 64_KiB;

std::vector<Elf64_Phdr> elf_segments(const Content& content) {
  const std::string start = content.read(0, sizeof(Elf64_Ehdr));
  if (start.size() < sizeof(Elf64_Ehdr) || !start.starts_with(ELFMAG) || start[EI_CLASS] != ELFCLASS64)
    return {};
  const Elf64_Ehdr header = values_in<Elf64_Ehdr>(start).front();
  if (header.e_phentsize != sizeof(Elf64_Phdr)) return {};  // It has the other byte order.
  return values_in<Elf64_Phdr>(content.read(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
}

/// Where in the file those strings start.
std::set<std::uint64_t> rpath_offsets(const Content& content) {
  const std::vector<Elf64_Phdr> segments = elf_segments(content);
  const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments.end()) return {};
  auto tags =
      values_in<Elf64_Dyn>(content.read(dynamic->p_offset, std::min(dynamic->p_filesz, most_dynamic_bytes)));
  tags.erase(std::ranges::find(tags, DT_NULL, &Elf64_Dyn::d_tag), tags.end());
  const auto strings = std::ranges::find(tags, DT_STRTAB, &Elf64_Dyn::d_tag);
  if (strings == tags.end()) return {};

  std::set<std::uint64_t> offsets;
  for (const Elf64_Dyn& tag : tags) {
    if (tag.d_tag != DT_RPATH && tag.d_tag != DT_RUNPATH) continue;
    for (const Elf64_Phdr& segment : segments) {
      const std::uint64_t within = strings->d_un.d_ptr + tag.d_un.d_val - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && within < segment.p_filesz) offsets.insert(segment.p_offset + within);
    }
  }
  return offsets;
}

const PrefixChange* change_for_directory(std::string_view directory,
                                         const std::vector<PrefixChange>& changes) {
  const PrefixChange* longest = nullptr;
  for (const PrefixChange& change : changes) {
    if (below(change.from, directory) && (longest == nullptr || change.from.size() > longest->from.size()))
      longest = &change;
  }
  return longest;
}

}  // namespace

Substituted relocate_rpath(const Content& content, std::string_view directory,
                           const std::vector<PrefixChange>& changes) {
  Edits edits;
  for (const std::uint64_t offset : rpath_offsets(content)) {
    std::string rpath = content.read(offset, most_dynamic_bytes);
    rpath.resize(std::min(rpath.find('\0'), rpath.size()));
    for (const std::string_view searched : split(rpath, ":")) {
      const PrefixChange* change = change_for_directory(searched, changes);
      const std::uint64_t at = offset + (searched.data() - rpath.data());
      const bool is_edited = !edits.empty() && at < edits.back().offset + edits.back().before.size();
      if (change == nullptr || change->from == change->to || is_edited) continue;
      std::string prefix = change->to;
      if (prefix.size() > change->from.size())
        prefix = "$ORIGIN/" + std::filesystem::path{prefix}.lexically_relative(directory).native();
      if (prefix.size() > change->from.size()) return {.too_long = change};
      prefix.resize(change->from.size(), '/');
      edits.push_back({at, change->from, std::move(prefix)});
    }
  }
  return {std::move(edits)};
}

}  // namespace datastage
