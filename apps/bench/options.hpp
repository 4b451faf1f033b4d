#pragma once

#include "apps/cli/program.hpp"
#include "engine/train/platform.hpp"
#include "kernels/cases/catalog.hpp"

namespace lockstep::bench {

struct Options {
  std::string filter;
  bool list = false;
  bool json = false;
  std::optional<int> repeats;
  PlatformOptions platform;
  bool lengths_given = false;
  bool size_given = false;
  std::vector<cases::Sizes> sizes;  // one, or a sweep
  std::vector<Index> bytes;         // if empty, each benchmark uses its own sizes
};

// Returns nothing if it only printed the help.
std::optional<Options> parse_options(const World& world, const Arguments& arguments);

}  // namespace lockstep::bench
