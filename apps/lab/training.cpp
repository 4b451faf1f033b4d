#include "apps/lab/training.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <sstream>

#include "apps/cli/run_trainer.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/diagnose/child_process.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/lab/tools.hpp"
#include "labs/training/parts.hpp"

namespace lockstep::lab {
namespace {

namespace fs = std::filesystem;

// Returns what went wrong, or nothing. What the student's code prints to stdout at every step is dropped.
std::optional<std::string> run_contender(const Lab& lab, const Contender& contender, const fs::path& library,
                                         const fs::path& folder) {
  diagnose::Launch launch{.program = fs::read_symlink("/proc/self/exe").string(),
                          .ranks = lab.ranks,
                          .flags = {"lab", kTrainingCommand, lab.name, contender.name, library.string()},
                          .launcher_flags = {"--bind-to", "none"}};
  std::istringstream flags(
      fmt::format("--device {} --threads 1 --precision fp32 --checkpoint-every 0 --lengths full {} {}",
                  lab.needs_gpu() ? "cuda" : "cpu", lab.flags, contender.flags));
  launch.flags.insert(launch.flags.end(), std::istream_iterator<std::string>(flags), {});
  launch.flags.insert(launch.flags.end(), {"--out", fs::absolute(folder).string()});

  const diagnose::CapturedStream errors;
  const std::optional<int> status =
      diagnose::ChildProcess(diagnose::launch_words(launch), {.errors = errors.descriptor()})
          .wait_for(kPatienceSeconds);
  if (status == 0 && exists(folder / "summary.json")) return std::nullopt;
  return status ? fmt::format("ended with status {}:\n{}", *status, shortened(errors.text()))
                : fmt::format("had not ended after {:g} s.", kPatienceSeconds);
}

std::vector<double> losses_in(const fs::path& folder) {
  std::vector<double> losses;
  read_metrics(folder / "metrics.jsonl", [&](const StepReport& step) { losses.push_back(step.loss); });
  return losses;
}

// Empty if they differ only by rounding.
std::string compare_losses(const std::vector<double>& own, const std::vector<double>& engines) {
  for (std::size_t step = 0; step < engines.size(); ++step) {
    if (std::abs(own.at(step) - engines[step]) <= 1e-3 * engines[step]) continue;
    return fmt::format(
        "At step {} the loss is {:.5g} with your code and {:.5g} with the engine's. Does yours depend on the sizes, or "
        "keep something from one call to the next?",
        step + 1, own[step], engines[step]);
  }
  return "";
}

}  // namespace

std::string training_check_name(const Lab& lab) {
  return lab.same_losses ? "A model trains to the same losses as with the engine's code" : "A model trains with it";
}

CheckResult run_contenders(const Lab& lab, const fs::path& library, const fs::path& folder,
                           std::vector<RunRecord>& runs) {
  CheckResult result{.name = training_check_name(lab), .status = Status::failed};
  // The engine's runs come first, so that a fault of this machine is not blamed on the student.
  for (const bool students : {false, true}) {
    for (const Contender& contender : lab.contenders) {
      if (contender.is_students != students) continue;
      const std::optional<std::string> trouble = run_contender(lab, contender, library, folder / contender.name);
      if (!trouble) continue;
      if (!students) throw std::runtime_error("the training run without your code " + *trouble);
      const std::size_t sentence = std::min(trouble->find('\n'), trouble->size());
      result.message = "The training run with your code " + trouble->substr(0, sentence);
      result.output = trouble->substr(std::min(sentence + 1, trouble->size()));
      return result;
    }
  }
  for (const Contender& contender : lab.contenders)
    runs.push_back(read_summary(folder / contender.name, kFlagSpelling));
  if (lab.same_losses) result.message = compare_losses(losses_in(runs[0].folder), losses_in(runs[1].folder));
  if (result.message.empty()) result.status = Status::passed;
  return result;
}

int serve_training(const Arguments& arguments) {
  constexpr std::size_t kOwnArguments = 3;
  if (arguments.size() < kOwnArguments) throw InputError("this command is only for `lockstep lab check` to run");
  const Lab& lab = lab_named(arguments[0]);
  const auto contender = std::ranges::find(lab.contenders, arguments[1], &Contender::name);
  if (contender == lab.contenders.end()) throw InputError("the lab has no run " + arguments[1]);

  TrainingParts parts;
  std::optional<Solution> solution;
  if (contender->use != nullptr) contender->use(solution.emplace(arguments[2], lab.name), parts);
  Index layers = 1;
  const auto build = [&](ModelBuilder& model) {
    const Index width = model.data().inputs;
    for (Index layer = 0; layer + 1 < layers; ++layer)
      parts.add_hidden_layer(model, fmt::format("layers.{}", layer), width);
    model.add_linear("head", width, model.data().outputs, Activation::none);
  };

  Arguments words(arguments.begin() + kOwnArguments - 1, arguments.end());  // the first stands for the program's name
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  return run_trainer_on(parts.platform, static_cast<int>(pointers.size()), pointers.data(),
                        {.name = "lab " + lab.name,
                         .sizes = {{"--layers", &layers, "Layers"}},
                         .target_per_step = true,
                         .build = build,
                         .make_exchange = parts.make_exchange});
}

}  // namespace lockstep::lab
