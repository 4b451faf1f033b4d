#include "apps/cli/training_flags.hpp"

#include <fmt/format.h>

#include <limits>

#include "engine/run/model_file.hpp"
#include "kernels/low_rank/low_rank.hpp"

namespace lockstep {
namespace {

constexpr Index kMostSteps = 1'000'000'000;

void add_optimizer_flags(Flags& flags, TrainingOptions& options) {
  constexpr double kHuge = std::numeric_limits<float>::max();
  OptimizerOptions& optimizer = options.trainer.optimizer;
  flags.group("Training");
  flags.integer("--batch", options.data.batch, 1, kLargestBatch,
                fmt::format("Samples a step, over all ranks ({})", options.data.batch));
  flags.integer("--epochs", options.epochs, 0, kMostSteps, "Passes over --train (20, unless --steps is given)");
  flags.integer("--steps", options.steps, 0, kMostSteps, "Steps, counted from the start of training");
  flags.choice("--optimizer", optimizer.kind,
               {{"sgd", OptimizerKind::sgd}, {"adam", OptimizerKind::adam}, {"adamw", OptimizerKind::adamw}},
               fmt::format("With PyTorch's formulas ({})", name_of(optimizer.kind)));
  flags.real("--lr", optimizer.learning_rate, {0, kHuge}, fmt::format("Learning rate ({:g})", optimizer.learning_rate));
  flags.integer("--warmup", optimizer.schedule.warmup_steps, 0, kMostSteps,
                "Steps over which the rate rises to --lr (0)");
  flags.choice("--schedule", optimizer.schedule.kind,
               {{"constant", ScheduleKind::constant}, {"cosine", ScheduleKind::cosine}},
               "After the warm-up; cosine falls to 0 by the last step (constant)");
  flags.real("--weight-decay", optimizer.weight_decay, {0, kHuge}, "Weight decay (0.01 for adamw, else 0)");
  flags.real("--clip", optimizer.clip, {0, kHuge, true}, "Largest norm of the whole gradient (off)");
  flags.real("--loss-scale", optimizer.loss_scale, {LossScale::kLeast, LossScale::kMost},
             "The first scale of dynamic loss scaling (off; in fp16, set by the batch)");
  flags.integer("--patience", options.early_stopping.patience, 1, kMostSteps,
                "Stop after N epochs with no lower validation loss; keep the best (off)");
  flags.real("--min-delta", options.early_stopping.min_delta, {0, kHuge}, "The least fall that --patience counts (0)");
  flags.integer("--seed", options.data.seed, 0, std::numeric_limits<Index>::max(),
                "For weights, order, dropout and built-in data (0)");
  flags.path("--init", options.init, "FILE", "Start from a run's folder, or .safetensors weights: ours or PyTorch's");
  flags.path("--fine-tune", options.fine_tune, "RUN",
             "Start from a run's weights, and keep its sizes, columns, classes and normalisation");
}

void check_fine_tuning(const TrainingOptions& options) {
  if (options.init) throw InputError("--init and --fine-tune both give the first weights; keep one");
  if (!options.data.train) throw InputError("--fine-tune needs --train, the data to go on with");
  if (!options.data.normalize && standardises(options.data.recipe->normalization)) {
    throw InputError("--fine-tune keeps the first run's normalisation, so leave out --no-normalize, or use --init");
  }
}

}  // namespace

void add_exchange_flags(Flags& flags, TrainingOptions& options) {
  flags.choice("--exchange", options.trainer.exchange.kind,
               {{"allreduce", ExchangeKind::allreduce},
                {"sharded", ExchangeKind::sharded},
                {"powersgd", ExchangeKind::powersgd}},
               "sharded divides the optimizer; powersgd compresses, and changes the result (allreduce)");
  flags.integer("--powersgd-rank", options.trainer.exchange.powersgd_rank, 1, kLargestLowRank,
                "The rank of each matrix's compressed gradient (8)");
  flags.add("--bucket-mib", "X|auto", "What one allreduce carries (auto: a layer, from 1 to 25 MiB)",
            [&options](const std::string& text) {
              options.trainer.bucket_mib = text == "auto"
                                               ? std::nullopt
                                               : std::optional(Flags::parse_real("--bucket-mib", text, {0, 1e6, true}));
            });
  flags.choice("--grad-precision", options.trainer.gradient_type, {{"fp32", DType::f32}, {"bf16", DType::bf16}},
               "How gradients travel; bf16 halves the bytes (fp32)");
  flags.integer("--accumulate", options.micro_batches, 1, kLargestBatch,
                "Do a step in N passes: the same result in less memory (1)");
}

void add_comm_flag(Flags& flags, PlacementOptions& placement) {
  flags.choice("--comm", placement.comm,
               {{"auto", std::nullopt},
                {"nccl", CommKind::nccl},
                {"ipc", CommKind::ipc},
                {"host", CommKind::host},
                {"mpi", CommKind::mpi}},
               "The transport: nccl across GPUs, ipc on a shared one, mpi on CPUs (auto)");
}

void add_hardware_flags(Flags& flags, PlatformOptions& options) {
  constexpr Index kMostThreads = 1024;
  PlacementOptions& placement = options.placement;
  flags.group("Hardware and exchange");
  flags.choice("--device", placement.device,
               {{"auto", std::nullopt}, {"cuda", DeviceKind::cuda}, {"cpu", DeviceKind::cpu}},
               "A GPU if every rank has one (auto)");
  flags.integer("--threads", placement.threads, 1, kMostThreads, "CPU threads a rank (its share of the cores)");
  flags.choice(
      "--precision", options.precision,
      {{"fp32", Precision::fp32}, {"tf32", Precision::tf32}, {"bf16", Precision::bf16}, {"fp16", Precision::fp16}},
      "Of matrix products (the first of bf16, fp16 and fp32 that the device has)");
  add_comm_flag(flags, placement);
  flags.real("--timeout", placement.timeout_seconds, {0, 1e9, true},
             "Seconds to wait for another rank before ending the job (600)");
  flags.real("--memory-limit", options.memory_limit_mib, {0, 1e9, true},
             "MiB that a rank's tensors may take (all there is)");
}

void add_training_flags(Flags& flags, TrainingOptions& options) {
  add_optimizer_flags(flags, options);
  add_hardware_flags(flags, options.platform);
  flags.toggle("--no-graph", options.trainer.graphs, GraphUse::never,
               "Launch the kernels of a small step one by one, not as a CUDA graph");
  flags.real("--resident-mib", options.platform.resident_mib, {0, 1e9},
             "Keep --train and --valid on the device if they fit in this (what the steps leave; for images, 1024)");
  add_exchange_flags(flags, options);

  flags.group("Output");
  flags.path("--out", options.out, "DIR", "The run's folder (a new one under runs/)");
  flags.toggle(
      "--resume", [&options] { options.resume = true; }, "Continue the run in --out, if there is one");
  flags.integer("--checkpoint-every", options.checkpoint_every, 0, kMostSteps,
                "In steps; 0 for only when signalled (every 10 minutes)");
  flags.toggle(
      "--overwrite", [&options] { options.overwrite = true; }, "Replace the run in --out");
  flags.toggle(
      "--json", [&options] { options.json = true; }, "Print the summary as JSON, and nothing else");
  add_diagnosis_flags(flags, options);
}

void check_training_flags(const Flags& flags, const TrainingOptions& options) {
  check_data_flags(flags, options.data);
  if (!options.data.train) flags.reject({"--resident-mib"}, "needs --train");
  if (options.epochs && !options.data.train) {
    throw InputError("--epochs needs --train: the built-in workload never repeats, so use --steps");
  }
  if (options.fine_tune) check_fine_tuning(options);
  if (flags.given("--min-delta") && !options.early_stopping.on()) throw InputError("--min-delta needs --patience");
  if (flags.given("--powersgd-rank") && options.trainer.exchange.kind != ExchangeKind::powersgd) {
    throw InputError("--powersgd-rank needs --exchange powersgd");
  }
  if (!options.resume) return;
  if (!options.out) throw InputError("--resume needs --out, the folder of the run to continue");
  if (options.overwrite) throw InputError("--resume continues the run in --out and --overwrite replaces it; give one");
  if (options.platform.placement.rehearsal) throw InputError("--rehearse saves no checkpoint, so it cannot --resume");
}

}  // namespace lockstep
