#include "apps/train/run_diagnosis.hpp"

#include <fmt/format.h>

#include "apps/cli/closing_table.hpp"
#include "apps/cli/explanation.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/faults/slow_host.hpp"
#include "engine/io/files.hpp"
#include "engine/profile/gather.hpp"
#include "engine/report/page.hpp"

namespace lockstep {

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
  profile.faster_kernel_flags = run.faster_kernel.flags;
  Diagnosis diagnosis = diagnose_run(profile);
  if (const std::optional<Rehearsal>& rehearsal = profile.rehearsal) {
    diagnosis.notes.insert(
        diagnosis.notes.begin(),
        fmt::format(
            "A rehearsal: the busiest of {} ranks really ran, but the link ({}) is modelled, and the other ranks are "
            "taken to keep up. No model was saved.",
            rehearsal->ranks, rehearsal->link.name));
  }
  summary_ =
      std::make_unique<Json>(Json::parse(spell_settings(json_text(summary_json(run, result, profile, diagnosis)))));
  closing_text_ = closing_table(result, profile.most_work.longest > 1 ? "tokens" : "samples") +
                  (result.timed_steps > 0 ? explanation(*summary_, {.first_note = run.notes.size()}) : "");
}

std::string RunDiagnosis::summary() const { return json_text(*summary_); }

void RunDiagnosis::write_trace_and_report(const std::filesystem::path& folder) const {
  write_file_atomically(folder / "trace.json", trace_);
  const std::string name = std::filesystem::weakly_canonical(folder).filename().string();
  write_file_atomically(
      folder / "report.html",
      render_report({.title = name, .verdict = summary_->at("verdict"), .runs = {{name, *summary_, folder}}}));
}

}  // namespace lockstep
