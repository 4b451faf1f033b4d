#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>

#include "apps/cli/explanation.hpp"
#include "apps/cli/flags.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/scratch_folder.hpp"
#include "apps/mystery/generator.hpp"
#include "apps/mystery/output.hpp"
#include "apps/mystery/sealed_answer.hpp"
#include "comm/world/cores.hpp"
#include "engine/io/files.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/report/page.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::mystery {
namespace {

namespace fs = std::filesystem;

struct Request {
  std::optional<std::string> which;  // a seed, or with an answer also a folder
  std::optional<std::string> cause;
  std::optional<int> rank;
  std::optional<fs::path> out;
  bool key = false;
  bool json = false;
};

fs::path usual_folder(std::uint32_t seed) { return fs::path("runs") / fmt::format("mystery-{}", seed); }

std::uint32_t seed_in(const std::string& text) {
  return static_cast<std::uint32_t>(Flags::parse_integer("the seed", text, 0, UINT32_MAX));
}

// The first line of a failed run's message has its flags, which would give the answer away.
RunRecord train_in_secret(const diagnose::Launch& launch) try {
  const diagnose::ScratchFolder scratch(fs::temp_directory_path(), "lockstep-mystery");
  return diagnose::run_trainer(launch, scratch.path() / "run");
} catch (const std::runtime_error& error) {
  std::string message = error.what();
  const std::string command = fmt::format("`{}`", diagnose::command_line(launch));
  if (!message.starts_with(command)) throw;
  throw std::runtime_error(message.replace(0, command.size(), "the mystery's run"));
}

void set_mystery(const World& world, const Request& request) {
  constexpr std::uint32_t kShortSeeds = 100'000;
  const std::uint32_t seed = request.which ? seed_in(*request.which) : std::random_device()() % kShortSeeds;
  if (find_core_share(world).threads < kRanks)
    throw InputError("a mystery needs two CPU cores, one for each rank, and this program may use only one");
  const fs::path folder = diagnose::create_folder_for_runs(request.out.value_or(usual_folder(seed)), "mystery");
  if (!request.json) print_now(fmt::format("Mystery {}: training on two ranks, which takes some seconds.\n", seed));

  const Plan plan = plan_for(seed);
  const std::optional<RunRecord> run = run_with_planted_cause(plan, train_in_secret);
  if (!run) {
    throw std::runtime_error(
        "no mystery was set, as its runs did not clearly show what was planted in them. Other programs on this "
        "machine can cause that: close them, and try again");
  }
  const fs::path page = folder / "mystery.html";
  write_file_atomically(page, question_page(seed, *run));
  write_file_atomically(folder / "trace.json", trace_json(run->timeline, kRanks, false));
  write_sealed_answer(folder, {seed, plan.answer, json_text(summary_json(*run, kFlagSpelling))});
  print_verbatim(
      request.json
          ? json_text({{"seed", seed}, {"folder", folder.string()}, {"page", page.string()}})
          : fmt::format("{}\nOpen {} and read the timeline. Then name what wastes most time:\n\n  {} --answer CAUSE "
                        "[--rank N]\n",
                        choices_text(), page.string(), report::shell_line({"lockstep", "mystery", folder.string()})));
}

// These errors depend on the student's answer alone, so they tell nothing of the right one.
Answer given_answer(const Request& request) {
  const Suspect& suspect = *find_suspect(request.cause.value_or(kNoCause));
  if (suspect.has_culprit && !request.rank)
    throw InputError(fmt::format("with {}, one rank is at fault; name it with --rank 0 or --rank 1", suspect.cause));
  if (!suspect.has_culprit && request.rank)
    throw InputError(fmt::format("with {}, no single rank is at fault; leave out --rank", suspect.cause));
  return {suspect.cause, request.rank};
}

// Makes an ordinary run's folder of what was sealed.
RunRecord reveal(const fs::path& folder, const SealedAnswer& sealed) {
  const fs::path revealed = folder / "answer";
  fs::create_directory(revealed);
  write_file_atomically(revealed / "summary.json", sealed.summary);
  RunRecord run = read_summary(revealed, kFlagSpelling);
  run.name = fmt::format("Mystery {}", sealed.seed);
  run.timeline = read_timeline(folder / "trace.json");
  write_file_atomically(revealed / "trace.json", trace_json(run.timeline, kRanks, false));
  write_file_atomically(revealed / "report.html", render_report({.title = run.name, .runs = {run}}, kFlagSpelling));
  return run;
}

void mark_answer(const Request& request) {
  if (!request.which) throw InputError("--answer needs the mystery's folder, or its seed");
  const Answer given = given_answer(request);
  const std::optional<std::uint32_t> seed = parse_number<std::uint32_t>(*request.which);
  std::error_code absent;
  const fs::path folder =
      seed && !fs::is_directory(*request.which, absent) ? usual_folder(*seed) : fs::path(*request.which);
  const SealedAnswer sealed = read_sealed_answer(folder);
  const RunRecord run = reveal(folder, sealed);
  const std::string report = (folder / "answer" / "report.html").string();
  print_verbatim(request.json ? json_text({{"seed", sealed.seed},
                                           {"correct", given == sealed.answer},
                                           {"given", answer_json(given)},
                                           {"answer", answer_json(sealed.answer)},
                                           {"findings", summary_json(run, kFlagSpelling)["findings"]},
                                           {"report", report}})
                              : fmt::format("{}\nThe whole report, with the flags that planted the cause, is {}\n",
                                            marking_text(given, sealed.answer, run), report));
}

void print_key(const Request& request) {
  if (!request.which) throw InputError("--key needs a seed");
  const Plan plan = plan_for(seed_in(*request.which));
  print_verbatim(request.json ? json_text({{"seed", plan.seed}, {"answer", answer_json(plan.answer)}})
                              : fmt::format("Mystery {}: {}\n", plan.seed, describe(plan.answer)));
}

}  // namespace

void run_command(const World& world, const Arguments& arguments) {
  Request request;
  Flags flags("lockstep mystery",
              "Trains on two CPU ranks with a hidden cause of slowness. You read the timeline, and name the cause.",
              "  lockstep mystery 7\n  lockstep mystery runs/mystery-7 --answer CAUSE --rank N\n"
              "docs/course/mysteries.md says how to read the page, and how to set a mystery to a class.");
  flags.add("mystery", "SEED|DIR", "The same seed plants the same cause (a random one); with --answer, its folder",
            [&](const std::string& text) { request.which = text; });
  flags.path("--out", request.out, "DIR", "An empty folder for the mystery (runs/mystery-SEED)");
  Choices<std::optional<std::string>> causes;
  for (const Suspect& suspect : kSuspects) causes.emplace_back(suspect.cause, suspect.cause);
  flags.choice("--answer", request.cause, causes, "Your answer. The right one is then shown, with its evidence");
  flags.integer("--rank", request.rank, 0, kRanks - 1, "The rank at fault, for a cause that has one");
  flags.toggle("--key", request.key, true, "For instructors: print the seed's answer, and run nothing");
  flags.toggle("--json", request.json, true, "Print one JSON document");
  if (!flags.parse(world, arguments)) return;
  world.agree([&] {
    diagnose::require_no_launcher("mystery");
    if (request.key) {
      flags.reject({"--answer", "--rank", "--out"}, "cannot be used with --key");
      return print_key(request);
    }
    if (request.cause) {
      flags.reject({"--out"}, "cannot be used with --answer; give the mystery's folder in place of its seed");
      return mark_answer(request);
    }
    flags.reject({"--rank"}, "needs --answer");
    set_mystery(world, request);
  });
}

}  // namespace lockstep::mystery
