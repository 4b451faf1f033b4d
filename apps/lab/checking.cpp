#include "apps/lab/checking.hpp"

#include <fmt/ranges.h>

#include <csignal>

#include "apps/lab/tools.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::lab {
namespace {

namespace fs = std::filesystem;

fs::path journal_of(const fs::path& library) { return fs::path(library).replace_extension("journal"); }

std::string crash_cause(const Lab& lab, int signal, const std::string& output) {
  const std::string hint = lab.crash_hint.empty() ? "" : " " + lab.crash_hint;
  switch (signal) {
    case SIGFPE: return "It divided a whole number by zero.";
    case SIGILL:
    case SIGTRAP: return "An index lies outside its array.";
    case SIGABRT:
      if (output.find("/c++/") != std::string::npos)
        return "An index or a range lies outside its span or vector, or a pointer is empty." + hint;
      if (output.find("corrupt") != std::string::npos || output.find("(): invalid") != std::string::npos)
        return "It has damaged the heap, most likely by writing past the end of a vector.";
      return "An assertion failed, or abort() was called.";
    default: return "It used an address that it may not, or its recursion never ends." + hint;
  }
}

std::string crash_message(const Lab& lab, const Crash& crash, std::vector<int> lines, const std::string& output) {
  constexpr std::size_t kMostLines = 3;
  lines.resize(std::min(lines.size(), kMostLines));
  const std::string who = crash.rank ? fmt::format("Rank {}", *crash.rank) : "Your code";
  const std::string where = lines.empty() ? "" : fmt::format(" at line {}", fmt::join(lines, ", called from line "));
  if (crash.signal != SIGPROF)
    return fmt::format("{} crashed{}. {}", who, where, crash_cause(lab, crash.signal, output));
  return fmt::format("{} was still running{} when its time was up. A loop never ends, or it does far too much work.",
                     who, where);
}

}  // namespace

std::vector<CheckResult> run_checks(const Lab& lab, DeviceKind device, std::size_t count, const fs::path& file,
                                    const fs::path& library) {
  const ToolOutcome outcome = run_tool(
      {"/proc/self/exe", "lab", kChecksCommand, lab.name, name_of(device), std::to_string(count), library.string()});
  const JournalContents journal =
      exists(journal_of(library)) ? read_journal(journal_of(library), library) : JournalContents();
  if (journal.error) throw InputError(*journal.error);
  if (journal.results.empty()) throw std::runtime_error("the checks could not start: " + shortened(outcome.output));

  std::vector<CheckResult> results;
  results.reserve(count);
  for (const std::string& counted : journal.results)
    results.push_back(
        {.name = lab.checks_on(device)[results.size()].name, .status = Status::passed, .message = counted});
  if (journal.ended) return results;

  CheckResult& last = results.back();
  last = {.name = last.name,
          .status = Status::failed,
          .failed_case = journal.last_case,
          .output = shortened(outcome.output)};
  if (journal.failure) {
    last.message = *journal.failure;
  } else if (journal.crash) {
    last.message =
        crash_message(lab, *journal.crash, lines_at(library, journal.crash->addresses, file), outcome.output);
  } else if (outcome.status) {
    last.message =
        fmt::format("Your code ended the program, with status {}. It should return instead.", *outcome.status);
  } else {
    last.message = fmt::format("Your code was still asleep, or waiting for something, after {:g} s.", kPatienceSeconds);
  }
  return results;
}

void serve_checks(const Arguments& arguments) {
  if (arguments.size() != 4) throw InputError("this command is only for `lockstep lab check` to run");
  const Lab& lab = lab_named(arguments[0]);
  const DeviceKind device = arguments[1] == name_of(DeviceKind::cpu) ? DeviceKind::cpu : DeviceKind::cuda;
  const Checks checks = lab.checks_on(device);
  run_checks_and_exit(checks.first(std::min(checks.size(), std::stoul(arguments[2]))), lab.name, arguments[3],
                      journal_of(arguments[3]), device);
}

}  // namespace lockstep::lab
