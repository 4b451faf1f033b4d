// The library's public header. docs/library.md lists what is public; whatever else these includes bring in is not.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/data/source.hpp"
#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"
#include "kernels/activation/activation.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/gemm/linear.hpp"
#include "kernels/pool/pool.hpp"

struct CUstream_st;

namespace lockstep {

// A trained matrix. Its views exist once the model is built.
class Parameter {
 public:
  Parameter(const ParameterStore& store, ParameterId id) : store_(&store), id_(id) {}

  ConstMatrix operand() const { return store_->operand(id_); }  // in the type that matrix products take
  ConstMatrix master() const { return store_->master(id_); }    // fp32
  Matrix gradient() const { return store_->gradient(id_); }     // fp32

 private:
  const ParameterStore* store_;
  ParameterId id_;
};

// What a layer has from its forward until its backward.
struct LayerPass {
  PackedLayout layout;
  ConstMatrix x;  // in the operand type: a row a token, or after pooling a row a sequence
  Tensor y;       // forward sets it, in the operand type or fp32
  std::vector<Tensor> saved;
  Buffer saved_bytes;
};

// Both functions only queue work on context.stream.
class Layer : public Immovable {
 public:
  virtual void forward(LayerPass& pass, const Context& context) const = 0;
  // Writes the gradient of each parameter, or adds to it if context.accumulate. dy is in the operand type. Returns dx,
  // which may be an empty tensor unless it is wanted.
  virtual Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const = 0;
};

// A model is a list of layers, first to last. Sizes and names are those of PyTorch's modules.
class ModelBuilder : public Immovable {
 public:
  virtual const DataShape& data() const = 0;
  virtual Precision precision() const = 0;

  // It belongs to the next layer given to add(), and starts uniform within plus and minus `bound`.
  virtual Parameter parameter(const std::string& name, const std::vector<Index>& shape, float bound) = 0;
  virtual void add(std::unique_ptr<Layer> layer) = 0;

  virtual void add_linear(const std::string& name, Index inputs, Index outputs, Activation activation) = 0;
  // With the fastest kernel that fits. It has `directions` times `hidden` outputs.
  virtual void add_lstm(const std::string& name, Index inputs, Index hidden, int layers, int directions) = 0;
  virtual void add_pool(Pooling pooling) = 0;
};

// A flag of the program's own, such as --hidden. What `value` holds beforehand is the default.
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
};

// A trainer's whole main(): MPI, flags, data, training, checkpoints, the account and the report. Call it once, before
// any other thread is started. Returns the exit status.
int run_trainer(int argc, char** argv, const TrainerProgram& program);

// The cudaStream_t on which to launch a kernel of one's own. Null on the CPU, where Stream::call does that job.
CUstream_st* cuda_stream_of(Stream& stream);

}  // namespace lockstep
