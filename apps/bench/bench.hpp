// What the parts of `lockstep bench` share: its options, and its results as text and JSON.
#pragma once

#include "apps/cli/program.hpp"
#include "engine/bench/benchmarks.hpp"

namespace lockstep::bench {

struct Options {
  std::string filter;
  bool list = false;
  bool json = false;
  std::optional<int> repeats;
  PlatformOptions platform{.knows_fp16 = true};
  bool lengths_given = false;
  bool size_given = false;
  std::vector<cases::Sizes> sizes;  // one, or a sweep
  std::vector<Index> bytes;         // if empty, each benchmark uses its own sizes
};

// Returns nothing if it only printed the help.
std::optional<Options> parse_options(const World& world, const Arguments& arguments);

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
