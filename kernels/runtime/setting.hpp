// The settings that a message or a piece of advice can refer to. The library does not know how a program spells them:
// a setting is formatted as ⟨name⟩, and a program replaces that with its own flag before it shows the text.
#pragma once

#include <string>
#include <string_view>

namespace lockstep {

struct Setting {
  static constexpr std::string_view kOpen = "⟨";
  static constexpr std::string_view kClose = "⟩";

  std::string_view name;

  bool operator==(const Setting&) const = default;
};

// A setting and the value to give it. A switch has no value.
struct SettingChange {
  Setting setting;
  std::string value;

  bool operator==(const SettingChange&) const = default;
};

namespace setting {

// The data.
inline constexpr Setting kBacktest{"backtest"};
inline constexpr Setting kCalendar{"calendar"};
inline constexpr Setting kCategorical{"categorical"};
inline constexpr Setting kChannelsFirst{"channels-first"};
inline constexpr Setting kData{"data"};
inline constexpr Setting kDataLengths{"data-lengths"};
inline constexpr Setting kDataTargets{"data-targets"};
inline constexpr Setting kDates{"dates"};
inline constexpr Setting kDecimal{"decimal"};
inline constexpr Setting kDrop{"drop"};
inline constexpr Setting kExactLabels{"exact-labels"};
inline constexpr Setting kHeader{"header"};
inline constexpr Setting kHoldout{"holdout"};
inline constexpr Setting kHorizon{"horizon"};
inline constexpr Setting kId{"id"};
inline constexpr Setting kKnown{"known"};
inline constexpr Setting kLayout{"layout"};
inline constexpr Setting kMaxGap{"max-gap"};
inline constexpr Setting kMissing{"missing"};
inline constexpr Setting kMissingValue{"missing-value"};
inline constexpr Setting kNoNormalize{"no-normalize"};
inline constexpr Setting kSeparator{"separator"};
inline constexpr Setting kStatic{"static"};
inline constexpr Setting kTarget{"target"};
inline constexpr Setting kTask{"task"};
inline constexpr Setting kTime{"time"};
inline constexpr Setting kTrain{"train"};
inline constexpr Setting kTrainLengths{"train-lengths"};
inline constexpr Setting kTrainTargets{"train-targets"};
inline constexpr Setting kValid{"valid"};
inline constexpr Setting kValidFrom{"valid-from"};
inline constexpr Setting kValidLengths{"valid-lengths"};
inline constexpr Setting kValidTargets{"valid-targets"};
inline constexpr Setting kWindow{"window"};

// The model.
inline constexpr Setting kCell{"cell"};
inline constexpr Setting kChannels{"channels"};
inline constexpr Setting kHidden{"hidden"};
inline constexpr Setting kLayers{"layers"};
inline constexpr Setting kPool{"pool"};
inline constexpr Setting kQuantiles{"quantiles"};
inline constexpr Setting kUnidirectional{"unidirectional"};
inline constexpr Setting kWidths{"widths"};

// Training.
inline constexpr Setting kAccumulate{"accumulate"};
inline constexpr Setting kBatch{"batch"};
inline constexpr Setting kCheckpointEvery{"checkpoint-every"};
inline constexpr Setting kClip{"clip"};
inline constexpr Setting kConfig{"config"};
inline constexpr Setting kEpochs{"epochs"};
inline constexpr Setting kFineTune{"fine-tune"};
inline constexpr Setting kInit{"init"};
inline constexpr Setting kLoss{"loss"};
inline constexpr Setting kLr{"lr"};
inline constexpr Setting kOptimizer{"optimizer"};
inline constexpr Setting kPatience{"patience"};
inline constexpr Setting kSteps{"steps"};
inline constexpr Setting kWarmup{"warmup"};

// The device and the exchange.
inline constexpr Setting kBucketMib{"bucket-mib"};
inline constexpr Setting kComm{"comm"};
inline constexpr Setting kDevice{"device"};
inline constexpr Setting kExchange{"exchange"};
inline constexpr Setting kGradPrecision{"grad-precision"};
inline constexpr Setting kLink{"link"};
inline constexpr Setting kLstmKernel{"lstm-kernel"};
inline constexpr Setting kMemoryLimit{"memory-limit"};
inline constexpr Setting kMlpKernel{"mlp-kernel"};
inline constexpr Setting kNics{"nics"};
inline constexpr Setting kPowersgdRank{"powersgd-rank"};
inline constexpr Setting kPrecision{"precision"};
inline constexpr Setting kRehearse{"rehearse"};
inline constexpr Setting kThreads{"threads"};
inline constexpr Setting kTimeout{"timeout"};

// The run folder.
inline constexpr Setting kErrors{"errors"};
inline constexpr Setting kOut{"out"};
inline constexpr Setting kOverwrite{"overwrite"};
inline constexpr Setting kNoGraph{"no-graph"};
inline constexpr Setting kProfile{"profile"};
inline constexpr Setting kResume{"resume"};

// The benchmarks.
inline constexpr Setting kBytes{"bytes"};

// The deliberate mistakes, and their corrections.
inline constexpr Setting kBalanced{"balanced"};
inline constexpr Setting kCachedAllocation{"cached-allocation"};
inline constexpr Setting kDeviceData{"device-data"};
inline constexpr Setting kForwardOnly{"forward-only"};
inline constexpr Setting kHostData{"host-data"};
inline constexpr Setting kNoOverlap{"no-overlap"};
inline constexpr Setting kNoPrefetch{"no-prefetch"};
inline constexpr Setting kNoShard{"no-shard"};
inline constexpr Setting kOverlap{"overlap"};
inline constexpr Setting kPadTo{"pad-to"};
inline constexpr Setting kPageableCopies{"pageable-copies"};
inline constexpr Setting kPinnedCopies{"pinned-copies"};
inline constexpr Setting kPrefetch{"prefetch"};
inline constexpr Setting kRawAllocation{"raw-allocation"};
inline constexpr Setting kShard{"shard"};
inline constexpr Setting kSlowLoader{"slow-loader"};
inline constexpr Setting kSlowRank{"slow-rank"};
inline constexpr Setting kUnbalanced{"unbalanced"};

// Settings of other programs: mpirun, Slurm, Docker and cpupower.
inline constexpr Setting kBindTo{"bind-to"};
inline constexpr Setting kCpuSet{"cpu-set"};
inline constexpr Setting kCpusPerTask{"cpus-per-task"};
inline constexpr Setting kGovernor{"governor"};
inline constexpr Setting kGpus{"gpus"};
inline constexpr Setting kGpusPerNode{"gpus-per-node"};
inline constexpr Setting kGpusPerTask{"gpus-per-task"};
inline constexpr Setting kIpc{"ipc"};
inline constexpr Setting kMax{"max"};
inline constexpr Setting kMca{"mca"};
inline constexpr Setting kMpi{"mpi"};
inline constexpr Setting kRanks{"np"};
inline constexpr Setting kShmSize{"shm-size"};

}  // namespace setting
}  // namespace lockstep

#ifndef __CUDACC__  // users' .cu files include this header, and nvcc cannot compile fmt
#include <fmt/format.h>

template <>
struct fmt::formatter<lockstep::Setting> : fmt::formatter<std::string_view> {
  template <typename Context>
  auto format(const lockstep::Setting& setting, Context& context) const {
    return fmt::format_to(context.out(), "{}{}{}", lockstep::Setting::kOpen, setting.name, lockstep::Setting::kClose);
  }
};
#endif
