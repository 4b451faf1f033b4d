#include "engine/predict/outputs.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <system_error>

#include "engine/train/inference.hpp"
#include "engine/train/reconstruction.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep::predict {
namespace {

// Sorts outputs on the disk. Each row of the table has a record of one size, so an output is written straight to its
// place. A row without an output leaves a hole, which reads as zeros.
class OutputSorter {
 public:
  OutputSorter(const std::filesystem::path& out, Index values)
      : name_(out.string() + ".XXXXXX"), values_(values), record_(sizeof(Output) + values * sizeof(float)) {
    file_.reset(fdopen(mkstemp(name_.data()), "rb"));
    check(file_ && unlink(name_.c_str()) == 0);  // without a name, the file goes however the program ends
  }

  void put(Index place, const Output& output) {
    std::memcpy(record_.data(), &output, sizeof output);
    std::memcpy(record_.data() + sizeof output, output.values.data(), output.values.size_bytes());
    errno = ENOSPC;  // a short write sets none
    check(pwrite(fileno(file_.get()), record_.data(), record_.size(), place * std::ssize(record_)) ==
          std::ssize(record_));
  }

  void visit_in_order(const OutputVisitor& visit) {
    for (Output output; std::fread(record_.data(), record_.size(), 1, file_.get()) == 1;) {
      std::memcpy(&output, record_.data(), sizeof output);
      std::memcpy(values_.data(), record_.data() + sizeof output, values_.size() * sizeof(float));
      if (output.sequence != nullptr) visit({output.sequence, output.last_row, values_});
    }
    check(std::ferror(file_.get()) == 0);
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot use the temporary file " + name_);
  }

  std::string name_;
  Handle<std::FILE*, std::fclose> file_;
  std::vector<float> values_;
  std::vector<char> record_;
};

void visit_batch(const Batch& batch, ConstMatrix outputs, const StoredSource& source, Stream& stream,
                 const OutputVisitor& visit) {
  const PackedIndex& index = batch.layout.host;
  const SampleList& samples = source.samples();
  const bool errors = source.targets() == BatchTargets::inputs;
  const std::vector<float> values = errors ? sample_errors(batch, outputs, stream) : download<float>(outputs, stream);
  const Index cols = errors ? 1 : outputs.cols;
  const bool row_per_step = source.shape().target_per_step && !errors;
  for (const int slot : slots_by_id(index)) {
    const int length = index.lengths[slot];
    for (int step = row_per_step && samples.window() == 0 ? 0 : length - 1; step < length; ++step) {
      visit({&samples.sequence_of(index.ids[slot]), samples[index.ids[slot]].first + step,
             std::span(values).subspan((row_per_step ? index.row(slot, step) : slot) * cols, cols)});
    }
  }
}

}  // namespace

bool has_outputs_by_step(const StoredSource& source) {
  return source.samples().window() > 0 || (source.shape().target_per_step && source.targets() != BatchTargets::inputs);
}

std::vector<int> slots_by_id(const PackedIndex& index) {
  std::vector<int> slots(index.sequences);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [&](int slot) { return index.ids[slot]; });
  return slots;
}

void for_each_output(Platform& platform, const Model& model, StoredSource& source, const std::filesystem::path& out,
                     const OutputVisitor& visit) {
  const auto run = [&](const OutputVisitor& take) {
    infer(platform, model, source, 1, [&](const Batch& batch, ConstMatrix outputs) {
      visit_batch(batch, outputs, source, platform.compute(), take);
    });
  };
  const SequenceSet& set = source.samples().set();
  if (!set.is_table || !has_outputs_by_step(source) || std::ranges::is_sorted(set.places)) return run(visit);

  // The samples go sequence by sequence, but the table had interleaved ids, or its rows were not in time order.
  OutputSorter sorter(out, source.targets() == BatchTargets::inputs ? 1 : source.shape().outputs);
  run([&](const Output& output) { sorter.put(set.places[output.last_row], output); });
  sorter.visit_in_order(visit);
}

}  // namespace lockstep::predict
