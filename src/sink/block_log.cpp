#include "datastage/sink/block_log.hpp"

#include <fmt/core.h>

namespace datastage {

BlockLog::BlockLog(const File& directory, std::string_view prefix, std::size_t lane)
    : file_{directory, fmt::format("{}{}", prefix, lane), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR} {}

void BlockLog::append(std::span<const BlockDigest> blocks) {
  file_.write(std::as_bytes(blocks), size_.fetch_add(blocks.size_bytes()));
}

std::vector<std::string> BlockLog::names_in(const File& directory, std::size_t first_lane) {
  std::vector<std::string> names = directory.names();
  std::erase_if(names, [](const std::string& name) {
    return !name.starts_with(of_record) && !name.starts_with(journal);
  });
  const std::string suffix = fmt::format(".{}", first_lane);
  std::partition(names.begin(), names.end(), [&](const std::string& name) { return name.ends_with(suffix); });
  return names;
}

void BlockLog::read(const File& directory, const std::string& name,
                    const std::function<void(const BlockDigest&)>& visit) {
  const File file{directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK};
  std::vector<BlockDigest> blocks(4096);
  const auto buffer = std::as_writable_bytes(std::span{blocks});
  for (std::uint64_t offset = 0;; offset += buffer.size()) {
    const std::size_t count = file.read(buffer, offset) / sizeof(BlockDigest);
    std::ranges::for_each(std::span{blocks}.first(count), visit);
    if (count < blocks.size()) return;
  }
}

}  // namespace datastage
