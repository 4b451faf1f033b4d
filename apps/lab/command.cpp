// lockstep lab: hands out the starters of the course's labs, and checks a student's file.
#include <nlohmann/json.hpp>
#include <sstream>

#include "apps/cli/flags.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/diagnose/scratch_folder.hpp"
#include "apps/lab/checking.hpp"
#include "apps/lab/tools.hpp"
#include "apps/lab/training.hpp"
#include "engine/io/files.hpp"
#include "engine/report/page.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::lab {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCompiles = "The file compiles";
constexpr const char* kCompilesForGpu = "The file compiles for a GPU";

struct CheckOptions {
  std::optional<fs::path> file;
  std::optional<fs::path> out;
  bool json = false;
};

// A copy may have any name, so its LOCKSTEP_LAB line says which lab it is.
const Lab& lab_of(const fs::path& file) {
  constexpr std::string_view kMarker = "LOCKSTEP_LAB(";
  if (std::error_code unreadable; exists(file, unreadable) && !is_regular_file(file, unreadable))
    throw InputError(fmt::format("{} is not a file; give your copy of a starter", file.string()));
  const std::string text = read_file(file);
  if (text.find('\0') != std::string::npos)
    throw InputError(fmt::format("{} is not plain text; if it is your source file, save it as UTF-8", file.string()));
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::erase_if(line, [](char letter) { return letter == ' ' || letter == '\t'; });
    if (line.starts_with(kMarker))
      return lab_named(line.substr(kMarker.size(), line.find_first_of(",)\r") - kMarker.size()));
  }
  throw InputError(fmt::format(
      "{} has no LOCKSTEP_LAB line, which says what lab it is for; keep the starter's last line. `lockstep lab start "
      "NAME` writes a starter",
      file.string()));
}

// Takes a file through the stages of its check. Once one has failed, the later ones are only listed.
class Examination {
 public:
  explicit Examination(const CheckOptions& options)
      : options_(options), verdict_{lab_of(*options.file), *options.file} {}

  Verdict run() && {
    const Arguments compiler = find_cpu_compiler();
    if (options_.out) diagnose::create_folder_for_runs(options_.out, "lab");
    say(fmt::format("{} is for the lab on {}.\n\n", verdict_.file.string(), verdict_.lab.title));
    write_headers(headers_);
    add_compilation(kCompiles, compile_for_cpu(compiler, verdict_.file, headers_, library_for(DeviceKind::cpu)));
    const std::string why_no_gpu = verdict_.lab.needs_gpu() ? prepare_for_gpu() : "";
    add_checks(DeviceKind::cpu, verdict_.lab.checks, "");
    add_checks(DeviceKind::cuda, verdict_.lab.gpu_checks, why_no_gpu);
    add_training(why_no_gpu);
    say(closing_text(verdict_));
    return std::move(verdict_);
  }

 private:
  fs::path library_for(DeviceKind device) const { return scratch_.path() / fmt::format("{}.so", name_of(device)); }

  void say(const std::string& text) const {
    if (!options_.json) print_verbatim(text);
  }

  void add(CheckResult check) { say(check_text(verdict_.checks.emplace_back(std::move(check)))); }

  // Returns whether the check is to be run, and otherwise lists it.
  bool is_due(const std::string& name, const std::string& why_skipped) {
    if (!why_skipped.empty()) {
      add({.name = name, .status = Status::skipped, .message = why_skipped});
    } else if (!verdict_.passed()) {
      add({.name = name});
    }
    return why_skipped.empty() && verdict_.passed();
  }

  void add_compilation(const char* name, const ToolOutcome& outcome) {
    if (outcome.status == 0) {
      if (verdict_.warnings.empty()) verdict_.warnings = shortened(outcome.output);
      return add({.name = name, .status = Status::passed});
    }
    add({.name = name,
         .status = Status::failed,
         .message = outcome.status ? "Begin with the compiler's first error:" : "The compiler did not end.",
         .output = shortened(outcome.output)});
  }

  // Returns why the file cannot be run on a GPU, or nothing.
  std::string prepare_for_gpu() {
    const GpuCensus gpus = count_gpus();
    const std::optional<Arguments> nvcc = find_gpu_compiler();
    const std::string why_no_nvcc = nvcc ? "" : "This needs nvcc, which is not on the PATH or in CUDACXX.";
    if (is_due(kCompilesForGpu, why_no_nvcc)) {
      add_compilation(kCompilesForGpu,
                      compile_for_gpu(*nvcc, verdict_.file, headers_, library_for(DeviceKind::cuda), gpus.count > 0));
    }
    return gpus.count > 0 ? why_no_nvcc : fmt::format("This needs a GPU: {}.", gpus.why_none);
  }

  void add_checks(DeviceKind device, Checks checks, const std::string& why_skipped) {
    bool due = false;
    for (const Check& check : checks) due = is_due(check.name, why_skipped);
    if (!due) return;
    for (CheckResult& check : run_checks(verdict_.lab, device, verdict_.file, library_for(device)))
      add(std::move(check));
  }

  void add_training(const std::string& why_skipped) {
    const Lab& lab = verdict_.lab;
    if (!is_due(training_check_name(lab), why_skipped)) return;
    add(run_contenders(lab, library_for(lab.needs_gpu() ? DeviceKind::cuda : DeviceKind::cpu),
                       options_.out.value_or(scratch_.path()), verdict_.runs));
    if (!options_.out || verdict_.runs.empty()) return;
    for (RunRecord& run : verdict_.runs) read_history(run);
    verdict_.report = *options_.out / "report.html";
    write_file_atomically(*verdict_.report, render_report({.title = "The lab on " + lab.title,
                                                           .verdict = fmt::format("Training {}.", lab.training),
                                                           .runs = verdict_.runs},
                                                          kFlagSpelling));
  }

  const CheckOptions& options_;
  Verdict verdict_;
  diagnose::ScratchFolder scratch_{fs::absolute(fs::temp_directory_path()), "lockstep-lab"};
  fs::path headers_ = scratch_.path() / "include";
};

// Returns false if it only printed the help.
bool parse_lab_flags(Flags& flags, const Arguments& arguments) {
  const std::string answer = flags.parse_alone(arguments);
  print_now(answer);
  return answer.empty();
}

int check_file(const Arguments& arguments) {
  CheckOptions options;
  Flags flags("lockstep lab check", "Compiles your file, checks it, and trains with it beside the engine's own code.",
              "It runs the file's code with your rights. Exit status: 0 passed, 1 not passed, 2 bad flags or input.");
  flags.path("FILE", options.file, "", "Your copy of a starter, under any name");
  flags.path("--out", options.out, "DIR", "Keep the training runs and a report in this new folder (they are not kept)");
  flags.toggle("--json", options.json, true, "Print one JSON document, and nothing else");
  if (!parse_lab_flags(flags, arguments)) return 0;
  if (!options.file) throw InputError("give the file to check, as in `lockstep lab check allreduce.cpp`");
  diagnose::require_no_launcher("lab check");
  const Verdict verdict = Examination(options).run();
  if (options.json) print_verbatim(json_text(verdict_json(verdict)));
  return verdict.passed() ? 0 : kExitFailure;
}

int write_starter(const Arguments& arguments) {
  std::string name;
  std::optional<fs::path> out;
  Flags flags("lockstep lab start", "Writes a lab's starter.", "`lockstep lab --help` lists the labs.");
  flags.add("NAME", "", "The lab", [&](const std::string& text) { name = text; });
  flags.path("--out", out, "FILE", "A file that is not there yet (NAME.cpp)");
  if (!parse_lab_flags(flags, arguments)) return 0;
  if (name.empty()) throw InputError("name a lab, as in `lockstep lab start allreduce`");
  const std::string_view starter = starter_of(lab_named(name));
  const fs::path file = out.value_or(name + ".cpp");
  if (exists(symlink_status(file)))
    throw InputError(fmt::format("{} is there already, and may hold your work; choose another --out", file.string()));
  check_output_file(setting::kOut, file, {});
  write_file_atomically(file, starter);
  print_verbatim(fmt::format("Wrote {0}. Edit it, and then run: lockstep lab check {0}\n", file.string()));
  return 0;
}

std::string lab_usage() {
  std::string text =
      "Usage: lockstep lab start NAME    Writes a lab's starter, NAME.cpp\n"
      "       lockstep lab check FILE    Checks your file, and trains with it\n\nLabs:\n";
  for (const Lab& lab : all_labs()) text += fmt::format("  {:<13}{}\n", lab.name, lab.title);
  return text + "\nThe manual has a page for each, in docs/course/labs. Both commands have --help.\n";
}

}  // namespace

int run_command(const Arguments& arguments) {
  const std::string action = arguments.empty() ? "--help" : arguments.front();
  const Arguments rest(arguments.begin() + (arguments.empty() ? 0 : 1), arguments.end());
  if (action == "check") return check_file(rest);
  if (action == "start") return write_starter(rest);
  if (action == kChecksCommand) serve_checks(rest);
  if (action == kTrainingCommand) return serve_training(rest);
  if (action != "--help" && action != "-h")
    throw InputError(fmt::format("unknown command lab {}; see `lockstep lab --help`", action));
  print_verbatim(lab_usage());
  return 0;
}

}  // namespace lockstep::lab
