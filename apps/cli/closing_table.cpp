#include "apps/cli/closing_table.hpp"

#include <fmt/format.h>

#include "apps/cli/progress.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {

std::string closing_table(const TrainingResult& result, const char* unit) {
  std::string text = "\n";
  if (result.final_loss) text += fmt::format("Loss        {:.4f} at step {}\n", *result.final_loss, result.steps);
  if (result.validation) {
    text += fmt::format("Validation  {} on {}\n", format_validation(*result.validation),
                        counted(result.validation->count, "sample"));
  }
  if (result.timed_steps == 0) return text;

  text += fmt::format("Step        {} median, {} mean, {} p95; {} {}/s\n", format_ms(result.step_ms.median),
                      format_ms(result.step_ms.mean), format_ms(result.step_ms.p95),
                      format_count(result.tokens_per_second), unit);
  text += fmt::format("Memory      {:.0f} MiB at the peak; {} after warm-up\n", result.memory.peak_mib,
                      counted(result.memory.driver_allocations_after_warmup, "driver allocation"));
  return text;
}

}  // namespace lockstep
