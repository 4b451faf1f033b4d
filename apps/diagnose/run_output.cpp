#include "apps/diagnose/run_output.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "engine/record/summary.hpp"

namespace lockstep::diagnose {

Json explanation_json(const RunRecord& run) {
  const Json summary = summary_json(run, kFlagSpelling);
  Json json{{"run", run.folder.string()}};
  for (const char* field :
       {"verdict", "rehearsed", "step_ms", "account", "bucket_detail", "startup", "whole_run", "findings", "notes"}) {
    json[field] = summary.value(field, Json());
  }
  if (run.profile.trace)
    json.update({{"device", run.setup.device},
                 {"ranks", run.setup.ranks},
                 {"steps", run.result.steps},
                 {"profiler_overhead_ms", profiler_overhead_ms(run.profile)}});
  return json;
}

std::string explanation_text(const RunRecord& run) {
  return fmt::format("{}: {} on {}, {}{}\n", run.name, run.setup.program,
                     counted(run.setup.ranks, run.rehearsed() ? "rehearsed rank" : "rank"), run.setup.device_name,
                     run.profile.trace ? "; " + counted(run.result.steps, "step") + " traced" : "") +
         (run.timed() ? explanation(run, {.detail = true}) : "No step was timed.\n");
}

}  // namespace lockstep::diagnose
