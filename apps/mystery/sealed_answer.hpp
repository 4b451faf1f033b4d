// mystery.json, which keeps the answer and the run's summary until the student has answered. They are scrambled, so
// that neither an editor nor grep shows them. That is no lock: anyone can have the answer by giving one.
#pragma once

#include <cstdint>
#include <filesystem>

#include "apps/mystery/suspects.hpp"

namespace lockstep::mystery {

struct SealedAnswer {
  std::uint32_t seed = 0;
  Answer answer;
  std::string summary;  // the text of summary.json
};

void write_sealed_answer(const std::filesystem::path& folder, const SealedAnswer& sealed);
// A file that is missing, damaged or of a later format is an InputError.
SealedAnswer read_sealed_answer(const std::filesystem::path& folder);

}  // namespace lockstep::mystery
