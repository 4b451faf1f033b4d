// libFuzzer's entry, for the reader that LOCKSTEP_READER names. An input is two bytes of flags, then the file.
#include <cstdint>

#include "tests/data/reader_trials.hpp"

#ifndef LOCKSTEP_READER
#define LOCKSTEP_READER table
#endif

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const lockstep::testing::ReaderTrials trials;
  if (size >= 2) trials.LOCKSTEP_READER({reinterpret_cast<const char*>(data) + 2, size - 2}, data[0] | data[1] << 8);
  return 0;
}
