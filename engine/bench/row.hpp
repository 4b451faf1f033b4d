#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::bench {

struct Timing {
  double median_us = 0;
  double p10_us = 0;
  double p90_us = 0;
  int repeats = 0;
};

// One line of results.
struct Row {
  std::string name;
  std::string version;
  std::string stage;
  std::string shape;
  std::string skipped;  // the reason, if it did not run
  Timing timing;
  std::optional<double> tflops;
  std::optional<double> gb_per_s;
  std::optional<double> bus_gb_per_s;
  std::optional<double> share_of_ceiling;
  std::optional<double> us_per_time_step;
  std::optional<double> speedup_over_library;
  std::optional<double> error;  // the worst of its results against float64, relative
};

// A benchmark reports its rows a shape at a time, so that a long sweep shows as it goes.
using Report = std::function<void(const std::vector<Row>&)>;

// Fills in speedup_over_library, from the rows of `library_version` with the same stage.
void compare_with_library(std::vector<Row>& rows, const std::string& library_version);

// What this device was measured to reach at best.
struct Ceilings {
  double tflops = 0;
  double gb_per_s = 0;
};

}  // namespace lockstep::bench
