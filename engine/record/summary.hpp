// summary.json. docs/outputs.md describes its fields; none may be renamed or removed.
#pragma once

#include <map>
#include <string>

#include "engine/diagnosis/findings.hpp"
#include "engine/io/json.hpp"
#include "engine/run/loop.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep {

constexpr int kSummaryFormat = 1;

struct RunDescription {
  std::vector<std::string> arguments;
  DeviceInfo device;
  int ranks = 1;
  int batch = 0;
  Precision precision = Precision::fp32;
  std::string comm;
  std::size_t buckets = 0;
  Index parameters = 0;
  std::optional<LstmChoice> lstm;
  std::optional<std::string> kernel;
  std::vector<std::string> notes;
  FasterKernel faster_kernel;
};

Json summary_json(const RunDescription& run, const TrainingResult& result, const RunProfile& profile,
                  const Diagnosis& diagnosis);

}  // namespace lockstep
