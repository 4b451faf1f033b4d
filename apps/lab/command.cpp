// lockstep lab: hands out the starters of the course's labs, and checks a student's file.
#include <nlohmann/json.hpp>
#include <sstream>

#include "apps/cli/flags.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/lab/checking.hpp"
#include "apps/lab/examination.hpp"
#include "apps/lab/training.hpp"
#include "engine/io/files.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::lab {
namespace {

namespace fs = std::filesystem;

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

// Returns false if it only printed the help.
bool parse_lab_flags(Flags& flags, const Arguments& arguments) {
  const std::string answer = flags.parse_alone(arguments);
  print_now(answer);
  return answer.empty();
}

int check_file(const Arguments& arguments) {
  std::optional<fs::path> file;
  std::optional<fs::path> out;
  bool json = false;
  Flags flags("lockstep lab check", "Compiles your file, checks it, and trains with it beside the engine's own code.",
              "It runs the file's code with your rights. Exit status: 0 passed, 1 not passed, 2 bad flags or input.");
  flags.path("FILE", file, "", "Your copy of a starter, under any name");
  flags.path("--out", out, "DIR", "Keep the training runs and a report in this new folder (they are not kept)");
  flags.toggle("--json", json, true, "Print one JSON document, and nothing else");
  if (!parse_lab_flags(flags, arguments)) return 0;
  if (!file) throw InputError("give the file to check, as in `lockstep lab check allreduce.cpp`");
  diagnose::require_no_launcher("lab check");
  const Verdict verdict = examine(lab_of(*file), *file, out, [&](const std::string& text) {
    if (!json) print_verbatim(text);
  });
  if (json) print_verbatim(json_text(verdict_json(verdict)));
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
