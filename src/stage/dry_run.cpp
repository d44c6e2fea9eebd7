#include <fmt/core.h>

#include "datastage/stage/listing.hpp"
#include "datastage/stage/stage.hpp"
#include "datastage/stage/survey.hpp"

namespace datastage {

void dry_run(Engine& engine) {
  Job& job = engine.job();
  const Options& options = engine.options();
  engine.with_workload(Engine::Access::read_only, [&](Workload& workload) {
    const Catalog& catalog = workload.catalog;
    print_entries(job, catalog.share.entries, [&](std::uint32_t index) -> std::string {
      const Entry& entry = catalog.share.entries[index];
      if (entry.kind != Kind::file) return {};
      return fmt::format("{} -> {} ({} bytes)\n", escaped(typed_path(workload.dataset.operands, entry)),
                         escaped(workload.workspace.target().shown_path(entry.path())), entry.size);
    });

    Store store{job.threads(), workload.workspace, catalog.share};
    Leftovers leftovers{job, workload, store, options.removal};
    survey(job, options, workload.dataset, store, leftovers, History::Partial::of_earlier_run);
    leftovers.name_doomed();
    leftovers.name_kept();

    const auto is_lacking = [&](std::uint64_t block) { return store.blocks.is_lacking(block); };
    engine.stats().moved_bytes = store.blocks.bytes_on_any_node(job.cluster(), is_lacking);
    job.inform(fmt::format("datastage: would move {} of {}", format_size(engine.stats().moved_bytes),
                           format_size(catalog.bytes)));
    const std::uint64_t buffer_bytes = std::min(options.memory_bytes, catalog.bytes / job.cluster().lanes);
    (void)check_room(job, store, leftovers.removable_early(), buffer_bytes, std::nullopt);
    job.inform("datastage: the copy fits on every node");
  });
}

}  // namespace datastage
