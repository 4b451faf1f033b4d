#include "labs/harness/checker.hpp"

#include <cstdio>
#include <cstdlib>
#include <new>

#include "kernels/runtime/system_call.hpp"

namespace lockstep::lab {

void Checker::begin(const std::string& description, int cpu_seconds) {
  journal_.write(Record::trial, description);
  forget_output();
  limit_cpu_time(cpu_seconds);
}

void Checker::fail_by_exception(const std::string& who) {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    fail("{} ran out of memory. A size may be negative, or a loop that allocates may never end.", who);
  } catch (const std::exception& error) {
    fail("{} threw an exception: {}", who, error.what());
  } catch (...) {
    fail("{} threw something that is not a std::exception.", who);
  }
}

const Solution& Checker::load(std::optional<int> rank) try {
  if (const auto loaded = solutions_.find(rank); loaded != solutions_.end()) return loaded->second;
  const std::filesystem::path file = rank ? copy_for_rank(library_, *rank) : library_;
  if (rank) copy_file(library_, file);
  return solutions_.try_emplace(rank, file, lab_).first->second;
} catch (const std::runtime_error& error) {
  stop(Record::error, error.what());
}

void Checker::stop(Record kind, const std::string& text) {
  journal_.write(kind, text);
  std::_Exit(EXIT_FAILURE);
}

void run_checks_and_exit(Checks checks, const std::string& lab, const std::filesystem::path& library,
                         const std::filesystem::path& journal_file, DeviceKind device) {
  Journal journal(journal_file);
  check_call(std::setvbuf(stdout, nullptr, _IONBF, 0) == 0, "unbuffering the output");  // or a crash would lose it
  report_crashes_to(journal);
  if (device == DeviceKind::cpu) limit_memory_and_output();  // a GPU's driver needs much of both
  Checker checker(library, lab, journal);
  try {
    for (const Check& check : checks) {
      journal.write(Record::check);
      check.run(checker);
    }
  } catch (...) {
    checker.fail_by_exception("Your code");
  }
  journal.write(Record::end);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace lockstep::lab
