#include "datastage/report/recorder.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "datastage/report/wording.hpp"
#include "datastage/sys/environment.hpp"

namespace datastage {
namespace {

double seconds_in(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

/// How fast this CPU is when nothing interrupts it, in bytes a second.
double best_hash_rate() {
  const std::string bytes(64_KiB, 'x');
  Seconds best{1};
  for (int attempt = 0; attempt < 32; ++attempt) {
    const auto start = Clock::now();
    (void)digest_of(bytes);
    best = std::clamp(since(start), Seconds{1e-9}, best);
  }
  return static_cast<double>(bytes.size()) / best.count();
}

std::string date_before(Seconds elapsed) {
  const auto then = std::chrono::system_clock::now() - std::chrono::round<std::chrono::milliseconds>(elapsed);
  return fmt::format("{:%FT%TZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(then)));
}

std::optional<std::string> scheduler_job_id() {
  for (const char* variable : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"}) {
    if (const auto id = environment(variable)) return escaped(*id);
  }
  return std::nullopt;
}

std::vector<std::string> each_escaped(std::vector<std::string> texts) {
  for (std::string& text : texts) text = escaped(text);
  return texts;
}

NicReport nic_report(PortHistory history) {
  NicReport nic{escaped(history.port.name()), std::string{name_of(history.port.fabric)}};
  if (history.samples.seconds.empty()) return nic;
  nic.nodes = 1;
  nic.tx_bytes = history.samples.tx_bytes.back();
  nic.rx_bytes = history.samples.rx_bytes.back();
  nic.samples = std::move(history.samples);
  return nic;
}

std::vector<NodeReport> gather_over(Comm& comm, const NodeReport& mine) {
  std::vector<NodeReport> reports;
  for (const std::string& part : comm.gather(encode_node_report(mine))) {
    reports.push_back(decode_node_report(part));
  }
  return reports;
}

/// "--report a b dest" is a slip for "--report FILE a b dest". /dev/stdout may well lead to a log.
void refuse_to_overwrite_other_file(const std::string& path, const Status& status) {
  if (status.size == 0 || path.starts_with("/dev/std") || path.starts_with("/dev/fd/")) return;
  const File file{path, O_RDONLY, Exit::usage};
  std::byte first{};
  const bool is_json = file.read({&first, 1}, 0) == 1 && first == std::byte{'{'};
  if (is_json && file.read_all().find('"' + Report{}.format + '"') != std::string::npos) return;
  throw Error{Exit::usage,
              fmt::format("--report would overwrite {}, which is not a report of datastage", quote(path))};
}

}  // namespace

Recorder::Recorder(Engine& engine, std::vector<std::string> typed_options)
    : engine_{engine},
      options_{engine.options()},
      binding_{engine.binding()},
      stats_{engine.stats()},
      typed_options_{each_escaped(std::move(typed_options))},
      date_{date_before(engine.job().clock().elapsed())},
      job_id_{scheduler_job_id()} {}

void Recorder::begin() {
  const Cluster& cluster = engine_.everyone();
  const bool first = cluster.world.rank() == 0;
  const bool moves_data = options_.action == Action::stage || options_.action == Action::network_only;
  // Rank 0 decides, since ranks may have been given different options.
  wants_report_ = cluster.world.any(first && options_.report);
  wants_summary_ = cluster.world.any(first && moves_data && !options_.job.quiet && cluster.nodes() > 1);
  if (cluster.is_leader() && (wants_report_ || wants_summary_)) {
    sampler_.emplace(
        counters_for(binding_.ports),
        Clock::now() - std::chrono::duration_cast<Clock::duration>(engine_.job().clock().elapsed()),
        wants_report_ ? std::clamp(8192 / cluster.nodes(), 16, 256) : 2);
  }
  if (!wants_report_) return;
  engine_.job().step([&] {
    if (!first) return;
    const std::string path = options_.report.value_or("");
    const auto status = File::working_directory(Exit::usage).target_of(path);
    if (status && status->kind == Kind::file) refuse_to_overwrite_other_file(path, *status);
    is_report_a_stream_ = status && status->kind == Kind::special;
    if (!is_report_a_stream_) write(draft());
  });
  is_report_due_ = true;
}

void Recorder::before_exit(const Outcome& outcome, bool together) {
  if (!is_report_due_) return;
  const Report report = conclude(outcome, together);
  if (engine_.everyone().world.is_root() && !is_report_final_) write_or_warn(report);
}

void Recorder::end(Exit status, const std::string& last_line) {
  const Report report = wants_report_ || wants_summary_ ? conclude({status}, true) : Report{};
  if (is_report_a_stream_) is_report_final_ = true;
  engine_.job().step([&] {
    if (engine_.everyone().world.rank() != 0) return;
    if (wants_report_) write_or_warn(report);
    print((wants_summary_ ? summary_text(report) : "") + last_line);
  });
  is_report_due_ = false;
}

NodeReport Recorder::own_report() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const FileCount own = engine_.roster().is_active(engine_.everyone().node) ? stats_.own_files : FileCount{};
  const Seconds publishing = engine_.job().clock().own_work_in(PhaseId::publish);
  const Vitals vitals = vitals_of(stats_.pipeline, publishing.count(), best_hash_rate());
  NodeReport node{
      .host = escaped(node_name()),
      .cpu_seconds = seconds_in(usage.ru_utime) + seconds_in(usage.ru_stime),
      .peak_memory_bytes = static_cast<std::uint64_t>(usage.ru_maxrss) * 1_KiB,
      .source_bytes = stats_.counts.from_source,
      .written_bytes = stats_.counts.written,
      .share_files = own.files,
      .share_bytes = own.bytes,
      .waits = stats_.pipeline.waits,
      .rates = vitals.rates,
      .strain = vitals,
      .ranks = {{binding_.nics, format_ids(binding_.cpus), binding_.locality.numa,
                 std::string{name_of(binding_.distance)}, binding_.settings, binding_.kept, binding_.notes}}};
  if (!sampler_) return node;
  for (PortHistory& history : sampler_->history()) {
    node.nics.push_back(nic_report(std::move(history)));
  }
  return node;
}

std::vector<NodeReport> Recorder::gather() {
  const Cluster& cluster = engine_.everyone();
  const std::vector<NodeReport> ranks = gather_over(*cluster.node_comm, own_report());
  return cluster.is_leader() ? gather_over(*cluster.lane_comm, merge_ranks(ranks))
                             : std::vector<NodeReport>{};
}

Report Recorder::draft() const {
  return {.action = std::string{name_of(options_.action)},
          .sources = each_escaped(options_.source.operands),
          .destination = escaped(options_.destination),
          .options = typed_options_,
          .date = date_,
          .job_id = job_id_,
          .backend = stats_.backend,
          .node_count = engine_.everyone().nodes(),
          .lanes = engine_.everyone().lanes,
          .files = stats_.files,
          .bytes = stats_.bytes,
          .moved_bytes = stats_.moved_bytes,
          .seconds = engine_.job().clock().elapsed().count(),
          .phases = engine_.job().clock().phases()};
}

Report Recorder::conclude(const Outcome& outcome, bool together) {
  Report report = draft();
  std::vector<NodeReport> nodes = together ? gather() : std::vector{own_report()};
  if (engine_.everyone().world.rank() != 0) return report;
  report.exit = static_cast<int>(outcome.status);
  report.error = outcome.message;
  report.failed_hosts = engine_.roster().failed_hosts(outcome);
  for (FailedHost& failed : report.failed_hosts) failed.host = escaped(failed.host);
  report.complete = together;
  add_nodes(report, std::move(nodes));
  return report;
}

void Recorder::write_or_warn(const Report& report) const try { write(report); } catch (const Error& error) {
  warn(error.what());  // The exit status speaks of the data.
}

void Recorder::write(const Report& report) const {
  save(options_.report.value_or(""), report_json(report), Exit::usage);
}

}  // namespace datastage
