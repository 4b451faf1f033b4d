// The library's public header. docs/library.md lists what is public; whatever else these includes bring in is not.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/run/model_file.hpp"
#include "engine/train/session.hpp"
#include "kernels/gemm/linear.hpp"

struct CUstream_st;

namespace lockstep {

// A flag of the program's own, such as a layer's width. What `value` holds beforehand is the default.
struct SizeFlag {
  std::string name;
  Index* value = nullptr;
  std::string help;
};

struct TrainerProgram {
  std::string name;
  std::string description;
  std::vector<SizeFlag> sizes;
  bool target_per_step = false;  // or else one for each sequence, and the model must pool
  std::function<void(ModelBuilder&)> build;
  std::shared_ptr<const UpdateRule> optimizer;  // if it is set, it is used unless the user names a built-in one
  ExchangeFactory make_exchange = make_chosen_exchange;
  bool knows_fp16 = false;  // its layers take DType::f16, so fp16 may be the default on a card without bf16
};

// A trainer's whole main(): MPI, flags, data, training, checkpoints, the account and the report. Call it once, before
// any other thread is started. Returns the exit status. It is in lockstep::lockstep, and not in lockstep::core.
int run_trainer(int argc, char** argv, const TrainerProgram& program);

// The cudaStream_t on which to launch a kernel of one's own. Null on the CPU, where Stream::call does that job.
CUstream_st* cuda_stream_of(Stream& stream);

}  // namespace lockstep
