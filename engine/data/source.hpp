#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/loss/loss_kind.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

enum class Task { regress, classify };

struct DataShape {
  Task task = Task::regress;
  Index inputs = 0;
  Index outputs = 0;  // values, or classes
  bool target_per_step = false;
  int longest = 0;  // sequence

  LossKind loss = LossKind::mse;
  std::vector<float> quantiles;      // rising. If there are any, each target value has an output for each
  Index target_weights = 0;          // columns that follow a row's target values, as RegressionLoss takes them
  bool has_missing_targets = false;  // which are NaN, or the label -1
  double mean_over_longest = 1;      // of the sequences' lengths, roughly; it guides the choice of a kernel

  Index outputs_a_value() const { return quantiles.empty() ? 1 : std::ssize(quantiles); }
  Index target_values() const { return task == Task::classify ? 1 : outputs / outputs_a_value(); }
  DType target_type() const { return task == Task::classify ? DType::i32 : DType::f32; }
  Index target_cols() const { return target_values() + target_weights; }
};

// Where a sample is in the user's data.
struct SampleOrigin {
  std::string id;      // as in the file; where the file has none, the sequence's number, from 1
  std::string name;    // for a message: "unit 3 (train.csv:812)"
  Index position = 0;  // sorts samples into the file's order
};

// Rows that are ready to be trained on. Each is the same in every sample that has it.
class TableRows : public Immovable {
 public:
  virtual Index count() const = 0;
  // Fills `to`, in host memory, with the rows from `first` on. Any number of threads may call it at once.
  virtual void write(Index first, Matrix to) const = 0;
};

// The data of a source whose samples are runs of rows. A loader can then keep the rows on the device, or send each only
// once a batch, and leave it to a kernel to cut out the samples.
struct SampleTable {
  std::shared_ptr<const TableRows> inputs;
  std::shared_ptr<const TableRows> targets;  // null if a batch's targets are left undefined
  bool targets_by_step = false;              // a sample has a row of them for each step, not a single one
};

// Where a sample begins in a SampleTable.
struct FirstRows {
  Index input = 0;
  Index target = 0;
};

// Where batches come from. A step's batch is a pure function of its number, so every rank derives the same one without
// talking, whatever the number of ranks.
class SampleSource : public Immovable {
 public:
  virtual DataShape shape() const = 0;
  // Zero if the data never repeats.
  virtual Index steps_per_epoch() const = 0;
  // The global batch. Only one thread calls this at a time.
  virtual std::vector<Sample> draw(Index step) = 0;
  // Of the sample with this Sample::id. Any thread may call it.
  virtual SampleOrigin origin_of(Index id) const {
    return {std::to_string(id + 1), "sample " + std::to_string(id + 1), id};
  }

  // The target values that these samples have. Any thread may call it.
  virtual Index count_targets(std::span<const Sample> samples) const {
    const DataShape data = shape();
    Index rows = 0;
    for (const Sample& sample : samples) rows += data.target_per_step ? sample.length : 1;
    return rows * data.target_values();
  }

  // Whether fill() is queued on the device, or writes host memory that is then copied.
  virtual bool fills_on_device() const = 0;
  // The type in which fill() writes the inputs into host memory. The device rounds them if it is not `operand`.
  virtual DType host_type(DType operand) const { return operand; }
  // Writes the values of the layout's samples, with work on `stream`.
  virtual void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const = 0;

  // If there is one, gathering from it gives the same bits as fill().
  virtual const SampleTable* table() const { return nullptr; }
  virtual FirstRows first_rows(Index /*id*/) const { return {}; }
};

// Behaves as another source does, except in what a subclass overrides.
class SourceDecorator : public SampleSource {
 public:
  explicit SourceDecorator(SampleSource& inner) : inner_(inner) {}

  DataShape shape() const override { return inner_.shape(); }
  Index steps_per_epoch() const override { return inner_.steps_per_epoch(); }
  std::vector<Sample> draw(Index step) override { return inner_.draw(step); }
  SampleOrigin origin_of(Index id) const override { return inner_.origin_of(id); }
  Index count_targets(std::span<const Sample> samples) const override { return inner_.count_targets(samples); }
  bool fills_on_device() const override { return inner_.fills_on_device(); }
  DType host_type(DType operand) const override { return inner_.host_type(operand); }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    inner_.fill(layout, inputs, targets, stream);
  }
  const SampleTable* table() const override { return inner_.table(); }
  FirstRows first_rows(Index id) const override { return inner_.first_rows(id); }

 private:
  SampleSource& inner_;
};

}  // namespace lockstep
