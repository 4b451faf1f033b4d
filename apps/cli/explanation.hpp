// A run's account and findings as text, from its summary: a trainer and `lockstep explain` print the same.
#pragma once

#include <string>

#include "engine/io/json.hpp"

namespace lockstep {

struct ExplanationOptions {
  std::size_t first_note = 0;  // earlier ones have been printed already
  bool detail = false;         // by layer, bucket and kernel
};

std::string explanation(const Json& summary, const ExplanationOptions& options = {});

// Broken into lines for a terminal. The first begins with `label`, and the others are indented as far.
std::string labelled(const std::string& label, const std::string& text);

}  // namespace lockstep
