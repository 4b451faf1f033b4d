#include "apps/common/closing_table.hpp"

#include <fmt/format.h>

#include "apps/common/progress.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

std::string account_table(const std::vector<Account>& accounts) {
  const int decimals = accounts.front().step_ms < 10 ? 3 : accounts.front().step_ms < 1000 ? 2 : 1;
  std::string text = "\nWhere a step went, in mean ms:\nrank      step";
  for (const char* name : kPartNames) text += fmt::format(" {:>9}", name);
  for (std::size_t rank = 0; rank < accounts.size(); ++rank) {
    text += fmt::format("\n{:>4} {:>9.{}f}", rank, accounts[rank].step_ms, decimals);
    for (const double ms : accounts[rank].parts) text += fmt::format(" {:>9.{}f}", ms, decimals);
  }
  return text + "\n";
}

}  // namespace

std::string closing_table(const TrainingResult& result, const std::vector<Account>& accounts) {
  std::string text = "\n";
  if (result.final_loss) text += fmt::format("Loss        {:.4f} at step {}\n", *result.final_loss, result.steps);
  if (result.validation) {
    text += fmt::format("Validation  {} on {}\n", format_validation(*result.validation),
                        counted(result.validation->count, "sequence"));
  }
  if (result.steps == 0) return text;

  text += fmt::format("Step        {:.3f} ms median, {:.3f} mean, {:.3f} p95; {} tokens/s\n", result.step_ms.median,
                      result.step_ms.mean, result.step_ms.p95, format_count(result.tokens_per_second));
  text += fmt::format("Memory      {:.0f} MiB at the peak; {} after warm-up\n", result.memory.peak_mib,
                      counted(result.memory.driver_allocations_after_warmup, "driver allocation"));
  return text + account_table(accounts);
}

}  // namespace lockstep
