#include "engine/bench/row.hpp"

namespace lockstep::bench {

void compare_with_library(std::vector<Row>& rows, const std::string& library_version) {
  if (library_version.empty()) return;
  for (const Row& library : rows) {
    if (library.version != library_version || !library.skipped.empty()) continue;
    for (Row& row : rows) {
      if (row.stage != library.stage || !row.skipped.empty()) continue;
      row.speedup_over_library = library.timing.median_us / row.timing.median_us;
    }
  }
}

}  // namespace lockstep::bench
