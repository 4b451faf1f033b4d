// A case is built from named tensors that exist both on the device and, in float64, on the host.
#pragma once

#include <Eigen/Core>
#include <map>
#include <span>

#include "kernels/cases/catalog.hpp"
#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep::cases {

using Reals = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The gradient of the input "x" is the result "d_x".
struct Values : std::map<std::string, Reals> {
  using map::map;
};

inline double bytes_of(std::initializer_list<ConstMatrix> matrices) {
  double bytes = 0;
  for (const ConstMatrix& matrix : matrices) bytes += static_cast<double>(matrix.bytes());
  return bytes;
}

// The rounding error of fp32 arithmetic, over sums of some thousand terms.
constexpr double kFp32Tolerance = 2e-5;

// The most that storing a value in this type changes it, as a share of the value.
constexpr double rounding_of(DType dtype) { return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : 0; }

class Workbench : public Immovable {
 public:
  Workbench(const CaseSpec& spec, Device& device, Stream& stream);

  const CaseSpec& spec() const { return spec_; }
  const Sizes& sizes() const { return spec_.sizes; }
  Stream& stream() const { return stream_; }
  DType operand() const { return operand_type(spec_.precision); }
  const PackedLayout& layout() const { return layout_; }
  Index tokens() const { return layout_.host.tokens; }

  // Uniform in [low, high), rounded to `dtype` before the reference sees it.
  Matrix input(const std::string& name, DType dtype, Index rows, Index cols, double low = -1, double high = 1);
  // A result that `accumulates` starts as random values, which are subtracted afterwards.
  Matrix result(const std::string& name, DType dtype, Index rows, Index cols, bool accumulates = false);
  // The same with a row for each token, in the operand type.
  Matrix input(const std::string& name, Index cols) { return input(name, operand(), tokens(), cols); }
  Matrix result(const std::string& name, Index cols) { return result(name, operand(), tokens(), cols); }
  // An input that is also a result.
  Matrix updated(const std::string& name, Index cols, double low = -1, double high = 1);
  // A copy of these values in device memory.
  template <class Value>
  const Value* constant(const std::vector<Value>& values) {
    return reinterpret_cast<const Value*>(add_region(values.size() * sizeof(Value), std::as_bytes(std::span(values))));
  }
  std::span<std::byte> scratch(std::size_t bytes);

  // What a case's builder fills in.
  std::vector<Stage> stages;
  std::function<Values(const Values& inputs)> reference;
  double tolerance = kFp32Tolerance;  // for results in fp32; those in 16 bits get room for their own rounding

  // Adds a stage that launches `op`. It has to move these matrices, or if it is bound by arithmetic, to do these flops.
  template <class Op>
  Stage& add_stage(const char* name, const Op& op, std::initializer_list<ConstMatrix> moved, double flops = 0) {
    return stages.emplace_back(Stage{name, [op, this] { launch(op, stream_); }, flops, bytes_of(moved)});
  }

  const Values& inputs() const { return inputs_; }
  double tolerance_of(const std::string& result) const;
  // Puts every input and result back as it began.
  void reset();
  Values download();

 private:
  struct Region {
    OwnedMemory memory;  // with a guard at each end
    std::size_t bytes = 0;
    std::vector<std::byte> start;  // empty for NaN
  };

  // Returns the address after the first guard.
  std::byte* add_region(std::size_t bytes, std::span<const std::byte> start = {});
  Reals draw(const std::string& name, DType dtype, Index rows, Index cols, double low, double high) const;
  Matrix place(const Reals& values, DType dtype);
  std::vector<std::byte> read(const std::byte* from, std::size_t count);

  CaseSpec spec_;
  Device& device_;
  Stream& stream_;
  std::vector<Region> regions_;
  Packing packing_;
  PackedLayout layout_;
  Values inputs_;
  Values offsets_;  // what the results that accumulate start as
  std::map<std::string, Matrix> results_;
};

// Products in float64, on all cores.
Reals product(const Eigen::Ref<const Reals>& left, const Eigen::Ref<const Reals>& right);

// These references serve several cases. The losses return their mean, and turn `outputs` into its gradient.
double reference_squared_error(Reals& outputs, const Reals& targets);
double reference_cross_entropy(Reals& outputs, const Reals& labels);
// Updates "mean" and "mean_square" in `state`, and returns the direction of Adam's step number `update`.
Reals reference_adam(Values& state, const Reals& gradients, Index update);

// Visits the tokens sequence by sequence, which is not how the kernels find them.
void for_each_token(const PackedIndex& index, const std::function<void(int row, TokenPlace)>& visit);

// Each file of cases lists its own operations.
Operation lstm_operation();
std::vector<Operation> token_operations();
std::vector<Operation> loss_operations();
std::vector<Operation> parameter_operations();
std::vector<Operation> mlp_operations();
std::vector<Operation> conv_operations();
std::vector<Operation> attention_operations();

}  // namespace lockstep::cases
