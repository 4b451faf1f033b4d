#include "apps/lab/examination.hpp"

#include <algorithm>

#include "apps/cli/spelling.hpp"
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

class Examination {
 public:
  Examination(const Lab& lab, const fs::path& file, const ShowText& show)
      : lab_(lab), show_(show), verdict_{lab, file} {
    write_headers(headers_);
  }

  Verdict run(const std::optional<fs::path>& out) && {
    const Arguments compiler = find_cpu_compiler();
    if (out) diagnose::create_folder_for_runs(out, "lab");
    compile_for_checks(compiler);
    if (lab_.needs_gpu()) prepare_for_gpu();
    const std::size_t passed = add_checks(DeviceKind::cpu, verdict_.passed() ? lab_.checks.size() : 0);
    // A stage that has passed in the emulator is timed at once, so that the student sees what each one gains.
    if (lab_.needs_gpu()) add_checks(DeviceKind::cuda, why_no_gpu_.empty() ? passed : 0);
    add_training(out);
    show_(closing_text(verdict_));
    return std::move(verdict_);
  }

 private:
  fs::path library_for(DeviceKind device) const { return scratch_.path() / fmt::format("{}.so", name_of(device)); }

  void add(const CheckResult& check) {
    CheckResult shown = check;
    if (check.status == Status::skipped && check.message == verdict_.checks.back().message) shown.message.clear();
    show_(check_text(shown));
    verdict_.checks.push_back(check);
  }

  void leave_out(const std::string& name, DeviceKind device) {
    if (device == DeviceKind::cpu || why_no_gpu_.empty()) return add({.name = name});
    add({.name = name, .status = Status::skipped, .message = why_no_gpu_});
  }

  // A compiler that refuses this too is at fault, and not the student.
  fs::path write_starter() const {
    fs::path file = scratch_.path() / "starter.cpp";
    write_file_atomically(file, starter_of(lab_));
    return file;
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

  void compile_for_checks(const Arguments& compiler) {
    const auto compile = [&](const fs::path& file) {
      return compile_for_cpu(compiler, file, headers_, library_for(DeviceKind::cpu));
    };
    const ToolOutcome own = compile(verdict_.file);
    if (const ToolOutcome starter = own.status == 0 ? own : compile(write_starter()); starter.status != 0) {
      throw InputError(fmt::format("{} cannot compile even the starter; name a C++20 compiler in CXX\n{}",
                                   compiler.front(), shortened(starter.output)));
    }
    show_(fmt::format("{} is for the lab on {}.\n\n", verdict_.file.string(), lab_.title));
    add_compilation(kCompiles, own);
  }

  void prepare_for_gpu() {
    const GpuCensus gpus = count_gpus();
    compile_with_nvcc(gpus.count > 0);
    if (gpus.count == 0) why_no_gpu_ = fmt::format("This needs a GPU: {}.", gpus.why_none);
  }

  void compile_with_nvcc(bool has_gpu) {
    const std::optional<Arguments> nvcc = find_gpu_compiler();
    if (!nvcc) why_no_gpu_ = "This needs nvcc, which is not on the PATH or in CUDACXX.";
    if (!nvcc || !verdict_.passed()) return leave_out(kCompilesForGpu, DeviceKind::cuda);
    const auto compile = [&](const fs::path& file) {
      return compile_for_gpu(*nvcc, file, headers_, library_for(DeviceKind::cuda), has_gpu);
    };
    const ToolOutcome own = compile(verdict_.file);
    if (own.status == 0 || compile(write_starter()).status == 0) return add_compilation(kCompilesForGpu, own);
    why_no_gpu_ =
        fmt::format("{} cannot compile even the starter. Name the nvcc of CUDA 12 or later in CUDACXX.", nvcc->front());
    leave_out(kCompilesForGpu, DeviceKind::cuda);
  }

  // Runs the first `count` of the device's checks, and lists the others. Returns how many passed.
  std::size_t add_checks(DeviceKind device, std::size_t count) {
    const std::vector<CheckResult> results =
        count > 0 ? run_checks(lab_, device, count, verdict_.file, library_for(device)) : std::vector<CheckResult>();
    for (const CheckResult& result : results) add(result);
    for (const Check& check : lab_.checks_on(device).subspan(results.size())) leave_out(check.name, device);
    return std::ranges::count(results, Status::passed, &CheckResult::status);
  }

  void add_training(const std::optional<fs::path>& out) {
    const DeviceKind device = lab_.needs_gpu() ? DeviceKind::cuda : DeviceKind::cpu;
    if (!verdict_.passed() || !why_no_gpu_.empty()) return leave_out(training_check_name(lab_), device);
    add(run_contenders(lab_, library_for(device), out.value_or(scratch_.path()), verdict_.runs));
    if (!out || verdict_.runs.empty()) return;
    for (RunRecord& run : verdict_.runs) read_history(run);
    verdict_.report = *out / "report.html";
    write_file_atomically(*verdict_.report, render_report({.title = "The lab on " + lab_.title,
                                                           .verdict = fmt::format("Training {}.", lab_.training),
                                                           .runs = verdict_.runs},
                                                          kFlagSpelling));
  }

  const Lab& lab_;
  const ShowText& show_;
  Verdict verdict_;
  std::string why_no_gpu_;  // empty if the lab needs none, or the file can run on one
  diagnose::ScratchFolder scratch_{fs::absolute(fs::temp_directory_path()), "lockstep-lab"};
  fs::path headers_ = scratch_.path() / "include";
};

}  // namespace

Verdict examine(const Lab& lab, const fs::path& file, const std::optional<fs::path>& out, const ShowText& show) {
  return Examination(lab, file, show).run(out);
}

}  // namespace lockstep::lab
