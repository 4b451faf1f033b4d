// What the student is shown, before answering and after.
#pragma once

#include <cstdint>

#include "apps/mystery/suspects.hpp"
#include "engine/io/json.hpp"
#include "engine/record/run_record.hpp"

namespace lockstep::mystery {

// It has the run's measurements, and nothing of its diagnosis or its command.
std::string question_page(std::uint32_t seed, const RunRecord& run);
// The same for every mystery.
std::string choices_text();

// "straggler, with rank 1 at fault"
std::string describe(const Answer& answer);
Json answer_json(const Answer& answer);
// Whether the student was right, how the page showed the cause, and the run's own explanation.
std::string marking_text(const Answer& given, const Answer& planted, const RunRecord& run);

}  // namespace lockstep::mystery
