#include "datastage/source/daos/lister.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "datastage/sys/text.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

constexpr std::size_t daos_listing_threads = 32;
constexpr std::size_t daos_page_names = 512;

}  // namespace

struct DaosLister::Listing {
  const DaosEntry& directory;
  const Visit& visit;
  std::mutex visiting{};
  std::atomic<bool> failed{false};
};

void DaosLister::list(const DaosEntry& directory, const Visit& visit) {
  // dfuse shows the other container here. libdfs shows an empty directory, which must not pass for a copy.
  if (const auto other = container_.junction(directory)) {
    throw Error{Exit::source,
                fmt::format("{} stands for another container, {}: exclude it and stage that one by itself, "
                            "or read both through dfuse",
                            quote(container_.prefix() + directory.path), quote(*other)),
                EXDEV};
  }
  std::vector<DaosAnchor> anchors = container_.parts(directory);
  Listing listing{directory, visit};

  // Listings divide the threads among them, but share no queue, so none ever waits for a huge one.
  const auto leave = [](auto* count) { --*count; };
  const std::size_t listings = ++under_way_;
  const std::unique_ptr<std::atomic<std::size_t>, decltype(leave)> place{&under_way_};
  ThreadPool pool{std::max<std::size_t>(daos_listing_threads / listings, 1)};
  pool.for_each(anchors.size(), [&](std::size_t part) { list_part(listing, anchors[part]); });
}

void DaosLister::list_part(Listing& listing, DaosAnchor& anchor) const {
  std::vector<dirent> page(daos_page_names);
  std::unique_lock lock{listing.visiting, std::defer_lock};
  try {
    // Only the anchor tells the end: a page may be short or empty before it.
    while (anchor.type != DaosAnchor::end_type && !listing.failed) {
      const auto entries = container_.next_page(listing.directory, anchor, page);
      lock.lock();
      if (listing.failed) return;
      for (const dirent& entry : entries) listing.visit(entry.d_name);
      lock.unlock();
    }
  } catch (...) {
    if (!listing.failed.exchange(true)) throw;  // Later failures must not overtake the first.
  }
}

}  // namespace datastage
