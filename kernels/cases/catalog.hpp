// Every operation, listed once with its float64 reference. The tests compare and differentiate these cases, and
// `lockstep bench` checks and times them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/lstm/lstm.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/sequence/lengths.hpp"

namespace lockstep::cases {

// The states that a recurrent layer is given or asked for, each with its gradient.
enum class States { none, all, only_hidden, only_last };

// Operations take their shapes as they would within a model of these sizes: a matrix has one row for each token.
struct Sizes {
  int batch = 64;
  LengthPattern lengths = LengthPattern::mixed;
  int max_length = 245;
  Index inputs = 512;
  Index hidden = 512;
  Index outputs = 512;
  int directions = 2;
  Index parameters = 17'326'592;
  bool accumulate = false;  // add to the gradients, as a step's later micro-batches do
  std::uint64_t seed = 0;
  CellKind cell = CellKind::lstm;
  States states = States::none;
  // Only the MLP and the convolutions use these.
  std::vector<Index> widths{3, 128, 3};
  int fused_steps = 512;
  int images = 4;
  int height = 512;
  int width = 512;
  int channels = 32;
};

inline std::vector<Sample> samples_of(const Sizes& sizes) {
  return patterned_samples(sizes.lengths, sizes.batch, sizes.max_length, 0, {sizes.seed, RandomUse::lengths});
}

// Which of the sizes shape an operation.
enum class SizedBy { linear, lstm, outputs, hidden, parameters, widths, images };

struct Stage {
  std::string name;  // "forward", "backward", or empty if there is one
  std::function<void()> run;
  double flops = 0;    // if it is bound by arithmetic
  double bytes = 0;    // the least it must move, if it is bound by memory
  int time_steps = 0;  // if it is a recurrence
};

struct Discrepancy {
  std::string tensor;
  double error = 0;  // norm of the difference over norm of the reference
  double tolerance = 0;

  bool acceptable() const { return error <= tolerance; }
};

class Workbench;
struct Values;
struct CaseSpec;

struct Operation {
  std::string name;
  std::string summary;
  SizedBy sized_by;
  std::function<void(Workbench&)> build;
  std::vector<std::string> versions{""};
  std::string library_version;                                  // the version that is a library's, for comparison
  std::function<std::string(const CaseSpec&)> why_unsupported;  // optional
};

std::vector<Operation> all_operations();

struct CaseSpec {
  std::string version;
  Precision precision = Precision::fp32;
  Sizes sizes;
  DeviceInfo limits;
};

// Says why this device cannot run the case. It is empty if the device can.
std::string why_unsupported(const Operation& operation, const CaseSpec& spec);

// One operation with random inputs on a device. Each tensor lies between guard bytes, and results start as NaN.
class Case : public Immovable {
 public:
  Case(const Operation& operation, const CaseSpec& spec, Device& device, Stream& stream);
  ~Case() override;

  // They run in order, and may be repeated for timing.
  const std::vector<Stage>& stages() const;

  // The reference's results. They are the same for every version of an operation, and can be slow to compute.
  std::shared_ptr<const Values> expected() const;
  // Runs the stages on fresh inputs. Throws if that wrote outside a tensor.
  std::shared_ptr<const Values> run();
  std::vector<Discrepancy> compare(const Values& results, const Values& expected) const;
  const Workbench& workbench() const { return *bench_; }

 private:
  std::unique_ptr<Workbench> bench_;
};

}  // namespace lockstep::cases
