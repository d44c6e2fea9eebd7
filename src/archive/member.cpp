#include "datastage/archive/member.hpp"

namespace datastage {

SourceVersion Member::version() const {
  const Digest layout = digest_of(as_text(std::span{sparse_blocks}), size);
  return {.state = digest_of(as_text(std::span{digests}), layout), .inode = 1, .ancestry = 1};
}

std::vector<Range> Member::data_blocks() const {
  if (is_sparse || size == 0) return sparse_blocks;
  return {{0, divide_up(size, block_bytes)}};
}

void Member::pack_into(std::string& out) const {
  pack(out, path, link_text, kind, is_hard_link, is_implied, is_sparse, mode, mtime, size,
       as_text(std::span{sparse_blocks}), as_text(std::span{digests}));
}

void Member::unpack_from(Unpacker& unpack) {
  std::string_view packed_blocks;
  std::string_view packed_digests;
  unpack(path, link_text, kind, is_hard_link, is_implied, is_sparse, mode, mtime, size, packed_blocks,
         packed_digests);
  sparse_blocks = values_in<Range>(packed_blocks);
  digests = values_in<Digest>(packed_digests);
}

}  // namespace datastage
