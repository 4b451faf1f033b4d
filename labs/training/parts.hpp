// Puts a student's code in the place of one of the engine's parts, for a real training run.
#pragma once

#include "api/lockstep.hpp"
#include "labs/harness/solution.hpp"

namespace lockstep::lab {

// The model is a stack of square layers, with a tanh after each but the last.
struct TrainingParts {
  std::function<void(ModelBuilder&, const std::string& name, Index width)> add_hidden_layer =
      [](ModelBuilder& model, const std::string& name, Index width) {
        model.add_linear(name, width, width, Activation::tanh);
      };
  ExchangeFactory make_exchange = make_chosen_exchange;
  PlatformOptions platform;
};

// The solution must outlive the run. All but the last two are for the CPU, and the exchanges for two ranks or more.
void use_backward(const Solution& solution, TrainingParts& parts);
void use_allocator(const Solution& solution, TrainingParts& parts);
void use_allreduce(const Solution& solution, TrainingParts& parts);
void use_buckets(const Solution& solution, TrainingParts& parts);
void use_sharded_optimizer(const Solution& solution, TrainingParts& parts);
void use_compressor(const Solution& solution, TrainingParts& parts);
// Each step gets a new compressor, so nothing is fed back.
void use_forgetful_compressor(const Solution& solution, TrainingParts& parts);
void use_kernel(const Solution& solution, TrainingParts& parts);
// The same layer as use_kernel's, on the engine's own product.
void use_library_kernel(const Solution& solution, TrainingParts& parts);

// The student's optimizer clips to this, so the engine's must too.
constexpr float kLabMaxNorm = 0.1F;
// A compressor sends one gradient of this many.
constexpr Index kLabCompression = 100;

}  // namespace lockstep::lab
