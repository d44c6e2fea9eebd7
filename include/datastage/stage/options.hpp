#pragma once

#include "datastage/cluster/job.hpp"
#include "datastage/rules/destination.hpp"
#include "datastage/topology/bind_self.hpp"
#include "datastage/walk/operands.hpp"

namespace datastage {

enum class Action : std::uint8_t { stage, dry_run, verify };

/// datastage's command line. The destination and the binding may differ from rank to rank.
struct Options {
  Action action = Action::stage;
  SourceOptions source;
  std::string destination;
  Form form = Form::guess;
  bool force = false;
  bool verbose = false;
  std::optional<std::uint16_t> mode;
  std::uint64_t read_bytes = 8_MiB;
  std::uint64_t memory_bytes = 512_MiB;
  Job::Settings job;
  BindRequest bind;
};

}  // namespace datastage
