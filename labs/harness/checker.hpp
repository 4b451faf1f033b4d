#pragma once

#include <fmt/format.h>

#include <exception>
#include <map>
#include <span>

#include "kernels/runtime/device.hpp"
#include "labs/harness/limits.hpp"
#include "labs/harness/solution.hpp"

namespace lockstep::lab {

// What a check works with. Its texts are for the student, in whole sentences.
class Checker : public Immovable {
 public:
  Checker(std::filesystem::path library, std::string lab, Journal& journal)
      : library_(std::move(library)), lab_(std::move(lab)), journal_(journal) {}

  // Begins a case, such as "3 ranks and 7 values". Whatever goes wrong from here on is reported with it.
  void begin(const std::string& description, int cpu_seconds = kCpuSecondsForACase);
  // What the check counted or measured. It is shown if the check passes.
  void result(const std::string& text) { journal_.write(Record::result, text); }

  // Ends the process. An exception would have to pass through the student's code, which might catch it.
  template <class... Values>
  [[noreturn]] void fail(fmt::format_string<Values...> text, Values&&... values) {
    stop(Record::failure, fmt::format(text, std::forward<Values>(values)...));
  }
  // Called while an exception is being handled. `who` begins the sentence.
  [[noreturn]] void fail_by_exception(const std::string& who);

  template <class Entry>
  Entry solution(std::optional<int> rank = {}) {
    return load(rank).entry<Entry>();
  }

 private:
  const Solution& load(std::optional<int> rank);
  [[noreturn]] void stop(Record kind, const std::string& text);

  std::filesystem::path library_;
  std::string lab_;
  Journal& journal_;
  std::map<std::optional<int>, Solution> solutions_;
};

struct Check {
  const char* name;  // what holds if it passes
  void (*run)(Checker&);
};

using Checks = std::span<const Check>;

// Runs the checks in order, up to the first that fails, and ends the process. Its stdout and stderr must be one file.
[[noreturn]] void run_checks_and_exit(Checks checks, const std::string& lab, const std::filesystem::path& library,
                                      const std::filesystem::path& journal_file, DeviceKind device);

}  // namespace lockstep::lab
