// The checks run in a process of their own, which the student's code may end in any way at any moment. So that process
// writes down each thing before it tries it, and the program reads afterwards how far it got.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/runtime/handle.hpp"

namespace lockstep::lab {

enum class Record : char {
  check = 'k',    // the next check begins
  trial = 't',    // one case of it begins
  result = 'r',   // what the check counted or measured
  failure = 'f',  // of the student's code
  error = 'e',    // of anything else
  crash = 'c',    // a byte with the signal, and then the stack as backtrace_symbols_fd writes it
  end = 'z',
};

class Journal {
 public:
  explicit Journal(const std::filesystem::path& file);

  void write(Record kind, std::string_view text = "");
  int descriptor() const { return fileno(file_.get()); }

 private:
  Handle<std::FILE*, std::fclose> file_;
};

struct Crash {
  int signal = 0;
  std::optional<int> rank;
  std::vector<std::uintptr_t> addresses;  // within the student's library, from the innermost call outwards
};

struct JournalContents {
  std::vector<std::string> results;  // one for each check that began; most are empty
  std::string last_case;
  std::optional<std::string> failure;
  std::optional<std::string> error;
  std::optional<Crash> crash;
  bool ended = false;
};

JournalContents read_journal(const std::filesystem::path& file, const std::filesystem::path& library);

// Each simulated rank loads its own copy of the library, so that it has its own static variables, as a process would.
std::filesystem::path copy_for_rank(const std::filesystem::path& library, int rank);

}  // namespace lockstep::lab
