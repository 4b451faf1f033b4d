// Predictions for sequences, as a CSV file. docs/predict.md lists its columns.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "engine/data/read/class_names.hpp"
#include "engine/io/files.hpp"
#include "engine/predict/prediction_data.hpp"
#include "engine/predict/value_cells.hpp"
#include "engine/train/inference.hpp"
#include "engine/train/reconstruction.hpp"

namespace lockstep::predict {
namespace {

// The model's output for a sequence, a window or a step.
struct Output {
  const RowRange* sequence = nullptr;
  Index last_row = 0;
  std::span<const float> values;  // logits, standardised values, or an autoencoder's reconstruction error
};

using OutputVisitor = std::function<void(const Output&)>;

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
  const bool errors = source.reconstructs();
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

// Whether the outputs belong to windows or steps, and not to whole sequences.
bool has_outputs_by_step(const StoredSource& source) {
  return source.samples().window() > 0 || (source.shape().target_per_step && !source.reconstructs());
}

// Hands over the outputs in the order of the file. A window gives the output of its last step only. One batch of
// outputs is in memory at a time. If a table's rows were regrouped, the outputs wait in a temporary file beside `out`.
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
  OutputSorter sorter(out, source.reconstructs() ? 1 : source.shape().outputs);
  run([&](const Output& output) { sorter.put(set.places[output.last_row], output); });
  sorter.visit_in_order(visit);
}

class CsvWriter {
 public:
  CsvWriter(OutputFile& file, const StoredSource& source, const DataRecipe& recipe, PredictionResult& result)
      : lines_(file),
        result_(result),
        set_(source.samples().set()),
        recipe_(recipe),
        by_step_(has_outputs_by_step(source)),
        known_classes_(match_classes(set_.classes, recipe.classes, recipe.rules.exact_labels)) {
    if (recipe.classes.empty()) values_.emplace(recipe);
    write_header();
  }

  void write_row(const Output& output) {
    const std::optional<Index> row = by_step_ ? std::optional(output.last_row) : std::nullopt;
    if (!(values_ ? values_->take(output.values.data(), recipe_.normalization.targets.mean)
                  : take_logits(output.values)))
      throw not_finite(set_.origin_of(*output.sequence, row).name);
    const Index best = std::ranges::max_element(probabilities_) - probabilities_.begin();
    const Index place = set_.place_of(*output.sequence, output.last_row);
    lines_.add_text(set_.id_of(*output.sequence, row));
    values_ ? lines_.add_number(values_->prediction()) : lines_.add_text(recipe_.classes[best]);
    if (has_times()) lines_.add_text(set_.times[place]);
    if (row) lines_.add_text(std::to_string(set_.is_table ? set_.lines[place] : place + 1));
    std::span<const float> targets;
    if (set_.targets.cols > 0)
      targets = set_.targets.read(set_.target_row({output.sequence->sequence, output.last_row, 1}), 1, scratch_);
    values_ ? values_->write(lines_, targets, result_) : write_classes(best, targets);
    lines_.end_line();
    ++result_.count;
  }

 private:
  bool has_times() const { return set_.times.size() > 0; }

  void write_header() {
    lines_.add_text("id");
    lines_.add_text("prediction");
    if (has_times()) lines_.add_text("time");
    if (by_step_) lines_.add_text(set_.is_table ? "line" : "step");
    if (values_) values_->write_headings(lines_, set_.targets.cols > 0);
    for (const std::string& name : recipe_.classes) lines_.add_text("probability_" + name);
    if (!values_ && set_.targets.cols > 0) lines_.add_text("target");
    lines_.end_line();
  }

  // Returns whether the probabilities are finite.
  bool take_logits(std::span<const float> logits) {
    probabilities_.assign(logits.begin(), logits.end());
    const double largest = std::ranges::max(probabilities_);
    double sum = 0;
    for (double& value : probabilities_) sum += value = std::exp(value - largest);
    for (double& value : probabilities_) value /= sum;
    return std::isfinite(sum);
  }

  // A class that the model never saw counts as a wrong prediction.
  void write_classes(Index predicted, std::span<const float> label) {
    for (const double probability : probabilities_) lines_.add_number(probability);
    if (label.empty()) return;
    if (std::isnan(label[0])) return lines_.add_text("");
    const int known = known_classes_[static_cast<Index>(label[0])];
    lines_.add_text(known >= 0 ? recipe_.classes[known] : set_.classes[static_cast<Index>(label[0])]);
    ++result_.scored;
    result_.score_sum += known == predicted ? 1 : 0;
  }

  CsvLines lines_;
  PredictionResult& result_;
  const SequenceSet& set_;
  const DataRecipe& recipe_;
  bool by_step_;
  std::vector<int> known_classes_;    // the model's number for each class in the file
  std::optional<ValueCells> values_;  // unless the model classifies
  std::vector<double> probabilities_;
  std::vector<float> scratch_;
};

}  // namespace

PredictionResult predict_sequences(const PredictOptions& options, const TrainedModel& trained, Platform& platform) {
  PredictionData data(options, trained);
  const SampleList samples(data.rows(), data.window(), WindowTargets::none);
  if (trained.takes_single_rows && samples.longest() > 1)
    throw InputError(fmt::format("an MLP takes single rows, so {} must be 1", setting::kWindow));
  PredictionResult result;
  data.describe(samples, result);
  const std::unique_ptr<StoredSource> source = data.make_source(samples, result);

  const std::unique_ptr<Model> model = trained.build(samples.longest(), platform, {1, 1});
  DataRecipe recipe = trained.recipe;
  if (trained.is_autoencoder)
    recipe = {.normalization = {.targets = ColumnScaling::identity(1)}};  // an error is not rescaled
  write_file_atomically(options.out, [&](OutputFile& out) {
    CsvWriter writer(out, *source, recipe, result);
    for_each_output(platform, *model, *source, options.out, [&](const Output& output) { writer.write_row(output); });
  });
  return result;
}

}  // namespace lockstep::predict
