// What must hold for any bytes that a reader is given: it rejects them with an InputError that names the file, or it
// gives something that training can use. The seeded tests and the fuzzers both call these.
#pragma once

#include <string_view>

#include "tests/support/files.hpp"

namespace lockstep::testing {

// Each returns whether the bytes were accepted, and throws a std::logic_error if a rule is broken. The bits of
// `choices` stand for the user's flags.
class ReaderTrials {
 public:
  // Its columns are called id, time, y and note, or else are the first three.
  bool table(std::string_view bytes, unsigned choices) const;
  bool ts(std::string_view bytes, unsigned choices) const;
  bool tsf(std::string_view bytes, unsigned choices) const;
  // Up to three arrays, one after the other: inputs, targets and lengths.
  bool npy(std::string_view bytes, unsigned choices) const;
  bool safetensors(std::string_view bytes, unsigned choices) const;
  // With an odd `choices` the checksum is first made right, or nothing behind it would be tried.
  bool checkpoint(std::string_view bytes, unsigned choices) const;

 private:
  std::filesystem::path write(const char* name, std::string_view bytes) const;
  bool accepts(const std::function<void()>& read) const;

  TemporaryFolder folder_;
};

}  // namespace lockstep::testing
