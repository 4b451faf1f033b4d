// lockstep record: profiles a few steps of an unchanged PyTorch job, and explains them.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "apps/cli/flags.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/diagnose/run_output.hpp"
#include "apps/diagnose/scratch_folder.hpp"
#include "apps/diagnose/supervision.hpp"
#include "apps/record/recorder.hpp"
#include "engine/io/files.hpp"
#include "engine/kineto/traced_run.hpp"
#include "engine/report/page.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::record {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRecordExample = "lockstep record -- python train.py";
constexpr int kProfilerWarmupSteps = 2;

struct RecordOptions {
  int steps = 6;
  int warmup = 5;
  bool keep_running = false;
  bool json = false;
  std::optional<fs::path> out;
};

// Python imports a module named sitecustomize as it starts, and so does each process that a launcher starts.
int run_with_recorder(const Arguments& words, const RecordOptions& options, const fs::path& folder) {
  const diagnose::ScratchFolder scratch(folder, ".recorder");  // where the job's other nodes may see it
  write_file_atomically(scratch.path() / "sitecustomize.py", kRecorderScript);
  const char* path = std::getenv("PYTHONPATH");
  const Json settings{{"out", folder.string()},
                      {"steps", options.steps},
                      {"warmup", options.warmup},
                      {"profiler_warmup", kProfilerWarmupSteps},
                      {"keep_running", options.keep_running}};
  return diagnose::supervise(
      words,
      {{"PYTHONPATH", scratch.path().string() + (path != nullptr && *path != '\0' ? std::string(":") + path : "")},
       {"LOCKSTEP_RECORD", settings.dump()}},
      options.json ? STDERR_FILENO : STDOUT_FILENO);
}

void explain_recording(const Arguments& words, const fs::path& folder, const fs::path& shown, bool json) {
  RunRecord run = kineto::read_traced_run({folder});
  run.setup.arguments = words;
  const fs::path report = shown / "report.html";
  write_file_atomically(folder / "report.html", render_report({.title = run.name, .runs = {run}}, kFlagSpelling));
  Json document = diagnose::explanation_json(run);
  document["report"] = report.string();
  print_verbatim(json ? json_text(document)
                      : fmt::format("\n{}\nThe traces are in {}, and the report is {}\n",
                                    diagnose::explanation_text(run), shown.string(), report.string()));
}

}  // namespace

int run_command(const Arguments& arguments) {
  RecordOptions options;
  Flags flags(
      "lockstep record", "Profiles a few steps of the PyTorch job after --, on every rank, and explains them.",
      fmt::format("The script needs no change.\n  {}\n  lockstep record -- torchrun --nproc-per-node 2 train.py",
                  kRecordExample));
  flags.integer("--steps", options.steps, 1, 10'000,
                "Steps to record. As many are first timed without the profiler (6)");
  flags.integer("--warmup", options.warmup, 1, 1'000'000'000, "Steps to let pass before that (5)");
  flags.toggle("--keep-running", options.keep_running, true,
               "Let the job run to its end, and not stop after the recording");
  flags.path("--out", options.out, "DIR", "Where the traces and the report go (a new folder under runs/)");
  flags.toggle("--json", options.json, true, "Print one JSON document; the job's own output goes to stderr");
  const auto dashes = std::ranges::find(arguments, "--");
  if (const std::string answer = flags.parse_alone({arguments.begin(), dashes}); !answer.empty()) {
    print_now(answer);
    return 0;
  }
  if (arguments.end() - dashes < 2)
    throw InputError(fmt::format("give a command after --, as in `{}`", kRecordExample));
  const Arguments words(dashes + 1, arguments.end());
  if (!diagnose::find_program(words.front()))
    throw InputError(
        fmt::format("there is no program {}; start a script with Python, as in `{}`", words.front(), kRecordExample));
  diagnose::require_no_launcher("record");
  if (fs::absolute(options.out.value_or(".")).string().find(':') != std::string::npos)
    throw InputError("PYTHONPATH cannot hold a folder that has a colon in its path; choose another --out");

  const fs::path shown = diagnose::create_folder_for_runs(options.out, "record");
  const fs::path folder = fs::absolute(shown);
  const int first_step = options.warmup + options.steps + kProfilerWarmupSteps + 1;
  fmt::print(stderr, "Recording steps {} to {} into {}\n", first_step, first_step + options.steps - 1, shown.string());
  const int status = run_with_recorder(words, options, folder);
  const bool recorded = kineto::names_traces(folder);
  if (std::error_code not_empty; !recorded) fs::remove(folder, not_empty);
  if (recorded) explain_recording(words, folder, shown, options.json);
  if (status != 0)
    print_error(fmt::format("{} ended with status {}{}", words.front(), status,
                            recorded ? "" : ", before anything was recorded"));
  if (status != 0 || recorded) return status;
  throw InputError(fmt::format(
      "nothing was recorded. The job must be Python that imports torch, without -E, -I or -S, and take over {} steps "
      "of an optimizer; for a shorter one, lower --warmup and --steps",
      first_step - 1));
}

}  // namespace lockstep::record
