#include "datastage/launch/tuning.hpp"

#include "datastage/topology/library_settings.hpp"

namespace datastage {

void offer_mpi_defaults(EnvironmentDefaults& defaults, NicFacts nics) {
  const auto offer = [&](const char* name, const char* value) {
    if (!library_setting(name)) defaults.offer(name, value);
  };
  // MPICH's ring would cut each chunk into 32 KiB messages whenever some node has nothing to add.
  offer("MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE", "1048576");
  // The rest is for UCX over TCP. UCX warns of settings that it does not use.
  const std::string transports = library_value("UCX_TLS");
  const bool names_tcp = transports.find("tcp") != std::string::npos;
  const bool has_tcp = transports.empty() || transports == "all" || names_tcp != transports.starts_with('^');
  if (nics.rdma || !has_tcp) return;
  // Pace's shortest messages must go without a rendezvous, whose reply would queue behind the data. But only
  // a rendezvous can be striped over several NICs.
  const bool one_nic = library_value("UCX_NET_DEVICES").find(',') == std::string::npos;
  if (nics.chosen && one_nic) offer("UCX_RNDV_THRESH", "192K");
  // UCX sends 8 KiB at a time, though it is ready to receive 64 KiB.
  if (!library_setting("UCX_TCP_RX_SEG_SIZE")) offer("UCX_TCP_TX_SEG_SIZE", "64K");
}

}  // namespace datastage
