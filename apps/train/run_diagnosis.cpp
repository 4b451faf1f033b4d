#include "apps/train/run_diagnosis.hpp"

#include <nlohmann/json.hpp>

#include "apps/cli/advice_flags.hpp"
#include "apps/cli/explanation.hpp"
#include "engine/diagnosis/findings.hpp"
#include "engine/faults/slow_host.hpp"
#include "engine/io/files.hpp"
#include "engine/profile/gather.hpp"
#include "engine/record/summary.hpp"
#include "engine/report/page.hpp"
#include "kernels/runtime/build_config.hpp"

namespace lockstep {
namespace {

RunSetup setup_of(const RunDescription& run) {
  std::error_code gone;
  RunSetup setup{.version = kVersion,
                 .program = program_invocation_short_name,
                 .arguments = run.arguments,
                 .directory = std::filesystem::current_path(gone).string(),
                 .device = name_of(run.device.kind),
                 .device_name = run.device.name,
                 .ranks = run.ranks,
                 .precision = name_of(run.precision),
                 .kernel = run.kernel,
                 .comm = run.comm,
                 .buckets = static_cast<Index>(run.buckets),
                 .parameters = run.parameters};
  if (run.lstm) setup.lstm_kernel = name_of(run.lstm->variant);
  if (run.lstm && !run.lstm->why_not_faster.empty()) setup.lstm_kernel_reason = run.lstm->why_not_faster;
  return setup;
}

}  // namespace

RunDiagnosis::RunDiagnosis(const DiagnosisOptions& options, Platform& platform, Model& model, const StepperPlan& plan)
    : platform_(platform),
      replay_{.plan = plan, .depth = options.depth},
      profiler_(platform, model.parameters(), options.depth),
      slow_host_(options.host_slowdown > 1 ? std::make_unique<SlowHost>(options.host_slowdown) : nullptr) {}

RunDiagnosis::~RunDiagnosis() = default;

void RunDiagnosis::conclude(std::unique_ptr<Stepper> stepper, const StepperFactory& make_stepper,
                            const RunDescription& run, const TrainingResult& result) {
  replay_.make_stepper = make_stepper;
  replay_.make_faster_stepper = run.faster_kernel.make_stepper;
  RunProfile profile = gather_profile(platform_, profiler_, std::move(stepper), replay_);
  slow_host_.reset();
  trace_ = profiler_.trace_json();
  if (!platform_.world().is_root()) return;

  profile.batch = run.batch;
  profile.faster_kernel = kFlagSpelling.changes(run.faster_kernel.flags);
  record_ = {.setup = setup_of(run), .result = result, .profile = profile, .diagnosis = diagnose_run(profile)};
  std::vector<std::string>& notes = record_.diagnosis.notes;
  notes.insert(notes.begin(), run.notes.begin(), run.notes.end());
  opening_notes_ = run.notes.size();
}

std::string RunDiagnosis::summary() const { return json_text(summary_json(record_, kFlagSpelling)); }

std::string RunDiagnosis::closing_text() const {
  return result_text(record_) + (record_.timed() ? explanation(record_, {.first_note = opening_notes_}) : "");
}

void RunDiagnosis::write_trace_and_report(const std::filesystem::path& folder) const {
  write_file_atomically(folder / "trace.json", trace_);
  RunRecord run = record_;
  run.name = std::filesystem::weakly_canonical(folder).filename().string();
  run.folder = folder;
  read_history(run);
  write_file_atomically(folder / "report.html", render_report({.title = run.name, .runs = {run}}, kFlagSpelling));
}

}  // namespace lockstep
