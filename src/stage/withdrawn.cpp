#include "datastage/stage/withdrawn.hpp"

#include <fmt/core.h>

#include "datastage/sys/bits.hpp"
#include "datastage/walk/problems.hpp"

namespace datastage {

std::vector<Listed> find_withdrawn(Job& job, const Catalog& catalog, const Record& record) {
  const bool listing_has_changed = record.state() == Record::State::valid &&
                                   record.stamp().request == catalog.request &&
                                   record.stamp().listing != catalog.listing;
  Bits owned;
  job.step([&] {
    if (!listing_has_changed) return;
    record.for_each_listed([&](const Listed& listed) {
      owned.push_back(listed.path.empty() || catalog.share.entries.find(listed.path));
    });
  });

  std::vector<Listed> withdrawn;
  if (!listing_has_changed) return withdrawn;
  job.cluster().crew->reduce(owned.words(), Reduce::bit_or);
  if (!job.cluster().leads()) return withdrawn;
  std::size_t number = 0;
  record.for_each_listed([&](const Listed& listed) {
    if (!owned[number++]) withdrawn.push_back(listed);
  });
  return withdrawn;
}

void report_withdrawn(Job& job, const Target& target, std::string_view done,
                      const std::vector<std::string_view>& paths) {
  Comm& world = job.cluster().world;
  const int nobody = world.size();
  const auto speaker = static_cast<int>(world.reduced(paths.empty() ? nobody : world.rank(), Reduce::min));
  if (speaker == nobody) return;
  Problems lines;
  if (speaker == world.rank()) {
    for (const std::string_view path : paths) {
      lines.add(fmt::format("{} {}, which the source has dropped", done, quote(target.shown_path(path))));
    }
  }
  lines.combine(world);
  job.inform(lines.lines("datastage: "));
}

}  // namespace datastage
