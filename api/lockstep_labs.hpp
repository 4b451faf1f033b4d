// The part of the library that the course's labs are written against; docs/course/labs has a page for each. It is apart
// from lockstep.hpp because it compiles in a moment and needs neither MPI's headers nor a library to link.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "comm/exchange/buckets.hpp"
#include "kernels/gemm/linear.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep::lab {

// One rank's connection to the others. `line` is for the check's messages: leave it out.
class Peers : public Immovable {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Nothing is buffered. Both return only when the other rank has made the opposite call, with as many values.
  virtual void send(int to, std::span<const float> values, int line = __builtin_LINE()) = 0;
  virtual void receive(int from, std::span<float> values, int line = __builtin_LINE()) = 0;
};

// A setup, and all that it refers to, outlives the object that is made from it.
struct BucketSetup {
  std::span<float> gradients;
  Index bucket_size = 0;  // in elements
  Stream& compute;
  Stream& exchange;
  std::function<std::unique_ptr<Event>()> make_event;
  // Queues, on the stream, the sum of a slice of the gradients over all ranks.
  std::function<void(std::span<float>, Stream&)> all_reduce;
};

class Buckets : public Immovable {
 public:
  // The work queued on `compute` so far completes these gradients. Each range begins where the one before ended.
  virtual void submit(ParameterRange ready) = 0;
  // Ends the step. The optimizer is queued on `compute` next.
  virtual void finish() = 0;
};

// Transport's collectives, except that these return when they are done. All ranks make the same calls in the same
// order.
class Collectives : public Immovable {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  // This rank's part of a row. The last ranks' may be short or empty.
  virtual std::span<float> shard(std::span<float> row) const = 0;
  virtual void all_reduce(std::span<float> row, int line = __builtin_LINE()) = 0;
  // Only this rank's shard gets its sum, and the rest of the row becomes undefined.
  virtual void reduce_scatter(std::span<float> row, int line = __builtin_LINE()) = 0;
  // Every shard gets the values of the rank that owns it.
  virtual void all_gather(std::span<float> row, int line = __builtin_LINE()) = 0;
};

struct ShardedSetup {
  std::span<float> weights;
  std::span<float> gradients;
  float learning_rate = 0;
  float max_norm = 0;  // of the summed gradient
  Collectives& ranks;
  std::function<std::span<float>(std::size_t count)> allocate;  // zeros, which last as long as the setup
};

class ShardedOptimizer : public Immovable {
 public:
  // The gradients are this rank's own. Afterwards every rank has all the new weights. Steps count from 1.
  virtual void step(Index number) = 0;
};

struct SparseValue {
  std::int32_t index = 0;
  float value = 0;
};

// It is made from the number of gradients, and serves one layer of one rank for the whole run.
class Compressor : public Immovable {
 public:
  // Fills the message that is sent in place of this step's gradients.
  virtual void compress(std::span<const float> gradients, std::span<SparseValue> message) = 0;
};

// The kernel lab's types. Its kernels need lockstep_kernel_lab.hpp too.
struct GpuMatrix {
  float* data = nullptr;  // row after row; only for load() and store()
  int rows = 0;
  int cols = 0;
  char name = 0;
};

// c = a b
struct Product {
  GpuMatrix a;
  GpuMatrix b;
  GpuMatrix c;
};

struct Extent {
  int x = 1;
  int y = 1;
};

struct Launch {
  void (*kernel)(Product) = nullptr;
  Extent grid;   // in blocks
  Extent block;  // in threads
};

// What a compiled lab file gives to the check. A lab's file names none of this.
namespace entry {

using Backward = void (*)(const LinearBackward&, ConstMatrix y);
using Allocator = std::unique_ptr<MemorySource> (*)(MemorySource& driver);
using Allreduce = void (*)(std::span<float>, Peers&);
using Buckets = std::unique_ptr<lab::Buckets> (*)(const BucketSetup&);
using Sharded = std::unique_ptr<ShardedOptimizer> (*)(const ShardedSetup&);
using Compression = std::unique_ptr<Compressor> (*)(Index size);

template <class Solution, class Base, class Argument>
std::unique_ptr<Base> make(Argument argument) {
  return std::make_unique<Solution>(argument);
}

template <Backward Solution>
constexpr Backward backward = Solution;
template <class Solution>
constexpr Allocator allocator = make<Solution, MemorySource, MemorySource&>;
template <Allreduce Solution>
constexpr Allreduce allreduce = Solution;
template <class Solution>
constexpr Buckets buckets = make<Solution, lab::Buckets, const BucketSetup&>;
template <class Solution>
constexpr Sharded sharded = make<Solution, ShardedOptimizer, const ShardedSetup&>;
template <class Solution>
constexpr Compression compression = make<Solution, Compressor, Index>;

// Stands in for the GPU when a kernel is compiled for the CPU.
class Emulator : public Immovable {
 public:
  struct Triple {
    unsigned x = 0;
    unsigned y = 0;
    unsigned z = 0;
  };

  virtual float load(const GpuMatrix& matrix, int row, int col, int line) = 0;
  virtual void store(const GpuMatrix& matrix, int row, int col, float value, int line) = 0;
  virtual void wait_for_block(int line) = 0;

  Triple thread;
  Triple block;
  Triple block_size;
  Triple grid_size;
};

// A file that was compiled for the CPU has the emulator's place, and one for the GPU has `launch`.
struct Kernel {
  Launch (*plan)(int stage, int rows, int cols) = nullptr;
  Emulator** emulator = nullptr;
  const char* (*launch)(const Launch&, Product, void* cuda_stream) = nullptr;  // returns null, or CUDA's message
};

}  // namespace entry
}  // namespace lockstep::lab

// Says which lab a file is for, and which of its functions or classes is to be checked.
#define LOCKSTEP_LAB(name, solution)                                                 \
  extern "C" __attribute__((visibility("default"))) const auto lockstep_lab_##name = \
      lockstep::lab::entry::name<solution>
