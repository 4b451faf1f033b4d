// Predictions for sequences, as a CSV file. docs/predict.md lists its columns.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <system_error>

#include "engine/data/prepare/description.hpp"
#include "engine/data/prepare/stored_source.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/io/csv_cell.hpp"
#include "engine/io/files.hpp"
#include "engine/io/plural.hpp"
#include "engine/predict/predict.hpp"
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

// Whether the outputs belong to windows or steps, and not to whole sequences.
bool has_outputs_by_step(const StoredSource& source) {
  return source.samples().window() > 0 || (source.shape().target_per_step && source.targets() != BatchTargets::inputs);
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
  OutputSorter sorter(out, source.targets() == BatchTargets::inputs ? 1 : source.shape().outputs);
  run([&](const Output& output) { sorter.put(set.places[output.last_row], output); });
  sorter.visit_in_order(visit);
}

class CsvWriter {
 public:
  CsvWriter(OutputFile& file, const StoredSource& source, const DataRecipe& recipe, PredictionResult& result)
      : file_(file),
        result_(result),
        set_(source.samples().set()),
        recipe_(recipe),
        by_step_(has_outputs_by_step(source)),
        classify_(!recipe.classes.empty()),
        cols_(classify_ ? std::ssize(recipe.classes) : std::ssize(recipe.normalization.targets.mean)),
        known_classes_(match_classes(set_.classes, recipe.classes, recipe.rules.exact_labels)) {
    write_header();
  }

  void write_row(const Output& output) {
    const std::optional<Index> row = by_step_ ? std::optional(output.last_row) : std::nullopt;
    interpret(output.values);
    if (!std::ranges::all_of(values_,
                             [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); })) {
      throw not_finite(set_.origin_of(*output.sequence, row).name);
    }
    const Index best = std::ranges::max_element(values_) - values_.begin();
    const Index place = set_.place_of(*output.sequence, output.last_row);
    line_ = csv_cell(set_.id_of(*output.sequence, row));
    classify_ ? add_text(recipe_.classes[best]) : add_number(values_[0]);
    if (has_times()) add_text(set_.times[place]);
    if (row) add_text(std::to_string(set_.is_table ? set_.lines[place] : place + 1));
    for (Index col = 0; col < cols_ && (classify_ || cols_ > 1); ++col) add_number(values_[col]);
    if (set_.targets.cols > 0) {
      const std::span targets =
          set_.targets.read(set_.target_row({output.sequence->sequence, output.last_row, 1}), 1, scratch_);
      classify_ ? score_class(best, targets[0]) : score_values(targets);
    }
    file_.write(line_ += '\n');
    ++result_.count;
  }

 private:
  void add_text(std::string_view text) { line_.append(",").append(csv_cell(text)); }
  void add_number(double number) {
    line_ += ',';
    if (std::isfinite(number)) fmt::format_to(std::back_inserter(line_), "{}", static_cast<float>(number));
  }
  bool has_times() const { return set_.times.size() > 0; }

  void add_headings(const std::string& prefix) {
    const std::optional<TableColumns>& columns = recipe_.rules.columns;
    for (Index col = 0; col < cols_; ++col) {
      add_text(prefix + (classify_ ? recipe_.classes[col]
                         : columns ? columns->targets[col].name
                                   : std::to_string(col + 1)));
    }
  }

  void write_header() {
    line_ = "id,prediction";
    if (has_times()) add_text("time");
    if (by_step_) add_text(set_.is_table ? "line" : "step");
    if (classify_ || cols_ > 1) add_headings(classify_ ? "probability_" : "prediction_");
    if (set_.targets.cols == 1) add_text("target");
    if (set_.targets.cols > 1) add_headings("target_");
    file_.write(line_ += '\n');
  }

  // Turns the outputs into probabilities, or into values in the targets' units.
  void interpret(std::span<const float> given) {
    values_.assign(given.begin(), given.end());
    if (!classify_) {
      const ColumnScaling& scaling = recipe_.normalization.targets;
      for (Index col = 0; col < cols_; ++col) values_[col] = values_[col] * scaling.deviation[col] + scaling.mean[col];
      return;
    }
    const double largest = std::ranges::max(values_);
    double sum = 0;
    for (double& value : values_) sum += value = std::exp(value - largest);
    for (double& value : values_) value /= sum;
  }

  // A class that the model never saw counts as a wrong prediction.
  void score_class(Index predicted, float label) {
    if (std::isnan(label)) return add_text("");
    const int known = known_classes_[static_cast<Index>(label)];
    add_text(known >= 0 ? recipe_.classes[known] : set_.classes[static_cast<Index>(label)]);
    ++result_.scored;
    result_.score_sum += known == predicted ? 1 : 0;
  }

  void score_values(std::span<const float> targets) {
    double squares = 0;
    for (Index col = 0; col < cols_; ++col) {
      add_number(targets[col]);
      squares += std::pow(values_[col] - targets[col], 2);
    }
    if (!std::isfinite(squares)) return;
    ++result_.scored;
    result_.score_sum += squares / static_cast<double>(cols_);
  }

  OutputFile& file_;
  PredictionResult& result_;
  const SequenceSet& set_;
  const DataRecipe& recipe_;
  bool by_step_;
  bool classify_;
  Index cols_;
  std::vector<int> known_classes_;  // the model's number for each class in the file
  std::string line_;
  std::vector<double> values_;
  std::vector<float> scratch_;
};

ReadOptions read_options(const PredictOptions& options, const TrainedModel& model) {
  DataOptions data = options.reading;
  data.recipe = model.recipe;
  ReadOptions read = read_options_for(data, options.data);
  read.array_settings = {setting::kDataTargets, setting::kDataLengths};
  read.prefer_step_targets = model.shape.target_per_step;
  read.targets = model.is_autoencoder ? TargetUse::ignored : TargetUse::optional;
  read.keep_times = true;
  return read;
}

void check_fit(DataFile& file, const DataShape& shape) {
  SequenceSet& set = file.set;
  if (set.inputs.cols != shape.inputs) {
    const std::string remedy = fmt::format("; name the columns that are not inputs with {}, {}, {} and {}",
                                           setting::kId, setting::kTime, setting::kTarget, setting::kDrop);
    throw InputError(fmt::format("{} has {}, but the model takes {}{}", set.path.string(),
                                 counted(set.inputs.cols, "channel"), shape.inputs, set.is_table ? remedy : ""));
  }
  if (set.targets.cols > 0 &&
      (set.task != shape.task || (set.task == Task::regress && set.targets.cols != shape.outputs))) {
    file.notes.push_back(fmt::format("{}: its targets are of another kind than the model's, so they are not scored.",
                                     set.path.string()));
    set.targets = {};
  }
}

}  // namespace

PredictionResult predict_sequences(const PredictOptions& options, const TrainedModel& trained, Platform& platform) {
  const ReadOptions read = read_options(options, trained);
  DataFile file = read_data_file(options.data, read);
  check_fit(file, trained.shape);
  const Selection all = Selection::all_of(std::make_shared<SequenceSet>(std::move(file.set)));
  StoredSource source({all, read.window, WindowTargets::none}, trained.shape,
                      trained.is_autoencoder ? BatchTargets::inputs : BatchTargets::none, trained.recipe.normalization,
                      options.reading.batch, std::nullopt);
  if (trained.takes_single_rows && source.shape().longest > 1)
    throw InputError(fmt::format("an MLP takes single rows, so {} must be 1", setting::kWindow));
  PredictionResult result{.descriptions = describe_file(file, all, source.samples()), .notes = file.notes};

  const std::unique_ptr<Model> model = trained.build(source.shape().longest, platform, {1, 1});
  DataRecipe recipe = trained.recipe;
  if (trained.is_autoencoder)
    recipe = {.normalization = {.targets = ColumnScaling::identity(1)}};  // an error is not rescaled
  write_file_atomically(options.out, [&](OutputFile& out) {
    CsvWriter writer(out, source, recipe, result);
    for_each_output(platform, *model, source, options.out, [&](const Output& output) { writer.write_row(output); });
  });
  return result;
}

}  // namespace lockstep::predict
