#include "datastage/stage/survey.hpp"

#include "datastage/relocate/find_environments.hpp"

namespace datastage {

History survey(Job& job, const Options& options, const Dataset& dataset, Store& store, Leftovers& leftovers,
               History::Partial partial) {
  const Cluster& cluster = job.cluster();
  job.clock().enter(PhaseId::survey);
  check_environments(job, options, dataset, store);
  History history;
  job.step([&] {
    if (cluster.has_lane() && !store.workspace().target().is_original)
      history = History(store.workspace(), dataset.operands, cluster.lane.index(), cluster.lanes, partial);
    store.published_rewrites = history.find_rewrites(store.entries(), store.workspace().published());
  });
  survey_entries(job, options, dataset, history, store, leftovers);
  survey_blocks(job, history, store);
  return history;
}

}  // namespace datastage
