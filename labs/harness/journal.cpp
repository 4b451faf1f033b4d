#include "labs/harness/journal.hpp"

#include <cstdio>
#include <sstream>

#include "engine/io/files.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep::lab {
namespace {

// A line of the stack reads "LIBRARY(+0x1a2b)[0x7f...]", or for a rank's copy "LIBRARY.2(+0x1a2b)[0x7f...]".
Crash read_crash(const std::string& record, const std::string& library) {
  constexpr int kInterruptedFrame = 2;  // after the handler and the kernel's return from it
  Crash crash{.signal = record.at(0)};
  std::istringstream lines(record.substr(1));
  int frame = 0;
  for (std::string line; std::getline(lines, line); ++frame) {
    const std::size_t offset = line.rfind("(+0x");
    if (!line.starts_with(library) || offset == std::string::npos) continue;
    if (offset > library.size()) crash.rank = std::stoi(line.substr(library.size() + 1));
    // Any other frame has the address after its call, which may belong to the next line.
    crash.addresses.push_back(std::stoull(line.substr(offset + 2), nullptr, 16) - (frame == kInterruptedFrame ? 0 : 1));
  }
  return crash;
}

}  // namespace

Journal::Journal(const std::filesystem::path& file) : file_(std::fopen(file.c_str(), "we")) {
  check_call(file_ != nullptr, "creating the checks' journal");
}

// A zero byte begins each record, so that a crash's can follow one that was cut short.
void Journal::write(Record kind, std::string_view text) {
  const std::string record = std::string{'\0', static_cast<char>(kind)}.append(text);
  check_call(
      std::fwrite(record.data(), 1, record.size(), file_.get()) == record.size() && std::fflush(file_.get()) == 0,
      "writing the checks' journal");
}

JournalContents read_journal(const std::filesystem::path& file, const std::filesystem::path& library) {
  JournalContents contents;
  std::istringstream records(read_file(file));
  for (std::string record; std::getline(records, record, '\0');) {
    if (record.empty()) continue;
    const std::string text = record.substr(1);
    switch (static_cast<Record>(record.front())) {
      case Record::check: contents.results.emplace_back(); break;
      case Record::trial: contents.last_case = text; break;
      case Record::result: contents.results.at(contents.results.size() - 1) = text; break;
      case Record::failure: contents.failure = text; break;
      case Record::error: contents.error = text; break;
      case Record::crash: contents.crash = read_crash(text, library.string()); break;
      case Record::end: contents.ended = true; break;
    }
  }
  return contents;
}

std::filesystem::path copy_for_rank(const std::filesystem::path& library, int rank) {
  return library.string() + "." + std::to_string(rank);
}

}  // namespace lockstep::lab
