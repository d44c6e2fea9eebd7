#include "datastage/source/daos/lister.hpp"

#include <algorithm>
#include <mutex>

#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

constexpr std::size_t daos_listing_threads = 32;

}  // namespace

struct DaosLister::Listing {
  const DaosEntry& directory;
  const Visit& visit;
  std::mutex visiting{};
  std::atomic<bool> failed{false};
};

void DaosLister::list(const DaosEntry& directory, const Visit& visit) {
  std::vector<DaosAnchor> anchors = container_.parts(directory);
  Listing listing{directory, visit};
  if (anchors.size() == 1) return list_part(listing, anchors.front());

  // Listings divide the threads among them, but share no queue, so none ever waits for a huge one.
  const auto leave = [](auto* count) { --*count; };
  const std::size_t listings = ++under_way_;
  const std::unique_ptr<std::atomic<std::size_t>, decltype(leave)> place{&under_way_};
  ThreadPool pool{std::max<std::size_t>(daos_listing_threads / listings, 1)};
  pool.for_each(anchors.size(), [&](std::size_t part) { list_part(listing, anchors[part]); });
}

void DaosLister::list_part(Listing& listing, DaosAnchor& anchor) const {
  std::unique_lock lock{listing.visiting, std::defer_lock};
  try {
    // Only the anchor tells the end: a page may be short or empty before it.
    while (anchor.type != DaosAnchor::end_type && !listing.failed) {
      const std::vector<std::string> names = container_.next_names(listing.directory, anchor);
      lock.lock();
      if (listing.failed) return;
      for (const std::string& name : names) listing.visit(name);
      lock.unlock();
    }
  } catch (...) {
    if (!listing.failed.exchange(true)) throw;  // Later failures must not overtake the first.
  }
}

}  // namespace datastage
