#pragma once

#include "engine/bench/benchmarks.hpp"

namespace lockstep::bench {

std::string text_heading(const Platform& platform, const std::optional<Ceilings>& ceilings);
// Rows of one benchmark at one shape.
std::string text_rows(const std::vector<Row>& rows);
std::string json_report(const Platform& platform, const std::optional<Ceilings>& ceilings,
                        const std::vector<Row>& rows);

// The benchmarks that the filter lets through.
struct Selection {
  std::vector<cases::Operation> operations;  // with only the chosen versions
  std::vector<SystemBenchmark> system;
};

std::string listing(const Selection& selection, bool json);

}  // namespace lockstep::bench
