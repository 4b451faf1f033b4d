// What a case is built with: named tensors that exist both on the device and in float64 on the host.
#pragma once

#include <Eigen/Core>
#include <deque>
#include <map>
#include <span>

#include "kernels/cases/catalog.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep::cases {

using Reals = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The gradient of the input "x" is the result "d_x".
struct Values : std::map<std::string, Reals> {
  using map::map;
};

class Workbench : public Immovable {
 public:
  Workbench(const CaseSpec& spec, Device& device, Stream& stream);
  ~Workbench() override;

  const CaseSpec& spec() const { return spec_; }
  const Sizes& sizes() const { return spec_.sizes; }
  Stream& stream() const { return stream_; }
  DType operand() const { return operand_type(spec_.precision); }
  const PackedLayout& layout() const { return layout_; }
  Index tokens() const { return layout_.host.tokens; }

  // Uniform in [low, high), rounded to `dtype` before the reference sees it.
  Matrix input(const std::string& name, DType dtype, Index rows, Index cols, double low = -1, double high = 1);
  // One that `accumulates` starts as random values, which are taken off again afterwards.
  Matrix result(const std::string& name, DType dtype, Index rows, Index cols, bool accumulates = false);
  // An input that is also a result.
  Matrix updated(const std::string& name, Index cols, double low = -1, double high = 1);
  // Device memory that starts as these bytes.
  const std::byte* constant(std::span<const std::byte> bytes);
  std::span<std::byte> scratch(std::size_t bytes);

  // What a case's builder fills in.
  std::vector<Stage> stages;
  std::function<Values(const Values& inputs)> reference;
  std::function<double(const Values& inputs, const Values& results)>
      objective;         // what the "d_" results are gradients of
  double tolerance = 0;  // for results in fp32; those in bf16 get room for their own rounding

  const Values& inputs() const { return inputs_; }
  double tolerance_of(const std::string& result) const;
  // Puts every input and result back as it began.
  void reset();
  Values download();

 private:
  struct Result {
    Matrix view;
    bool accumulates = false;
  };
  struct Region {
    std::byte* begin = nullptr;  // of the first guard
    std::size_t bytes = 0;
    std::vector<std::byte> start;  // empty for NaN
  };

  Region& add_region(std::size_t bytes);
  Reals draw(const std::string& name, DType dtype, Index rows, Index cols, double low, double high) const;
  Matrix place(const Reals& values, DType dtype);
  void check_guards();

  CaseSpec spec_;
  Device& device_;
  Stream& stream_;
  std::deque<Region> regions_;
  Packing packing_;
  PackedLayout layout_;
  Values inputs_;
  Values offsets_;
  std::map<std::string, Result> results_;
};

// Products in float64, on all cores.
Reals product(const Eigen::Ref<const Reals>& left, const Eigen::Ref<const Reals>& right);

inline double bytes_of(std::initializer_list<ConstMatrix> matrices) {
  double bytes = 0;
  for (const ConstMatrix& matrix : matrices) bytes += static_cast<double>(matrix.bytes());
  return bytes;
}

// The objective whose gradient with respect to the result "y" is the input "dy".
inline double weighted_sum_of_y(const Values& inputs, const Values& results) {
  return results.at("y").cwiseProduct(inputs.at("dy")).sum();
}

}  // namespace lockstep::cases
