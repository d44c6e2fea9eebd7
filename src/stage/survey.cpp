#include "datastage/stage/survey.hpp"

namespace datastage {

History survey(Job& job, const Options& options, const Dataset& dataset, Store& store, Leftovers& leftovers,
               History::Partial partial) {
  const Cluster& cluster = job.cluster();
  job.clock().enter(PhaseId::survey);
  History history;
  job.step([&] {
    if (cluster.has_lane() && !store.workspace().target().is_original)
      history = History(store.workspace(), dataset.operands, cluster.lane.index(), cluster.lanes, partial);
  });
  survey_entries(job, options, dataset, history, store, leftovers);
  survey_blocks(job, history, store);
  return history;
}

}  // namespace datastage
