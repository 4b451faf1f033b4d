#pragma once

#include <functional>

#include "apps/lab/verdict.hpp"

namespace lockstep::lab {

using ShowText = std::function<void(const std::string&)>;

// Compiles a student's file, checks it and trains with it. `show` gets the text for the student, a piece at a time. The
// training runs and their report are kept only if there is an `out`, which must be new or empty.
Verdict examine(const Lab& lab, const std::filesystem::path& file, const std::optional<std::filesystem::path>& out,
                const ShowText& show);

}  // namespace lockstep::lab
