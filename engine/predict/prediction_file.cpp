#include "engine/predict/prediction_file.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/data/read/class_names.hpp"
#include "engine/io/csv_cell.hpp"

namespace lockstep::predict {
namespace {

class Writer {
 public:
  Writer(const Outputs& outputs, const SequenceSet& set, const DataRecipe& recipe)
      : outputs_(outputs),
        set_(set),
        recipe_(recipe),
        classify_(!recipe.classes.empty()),
        cols_(classify_ ? std::ssize(recipe.classes) : std::ssize(recipe.normalization.targets.mean)),
        known_classes_(match_classes(set.classes, recipe.classes, recipe.rules.exact_labels)) {}

  PredictionFile write() && {
    write_header();
    for (const Item& item : outputs_.items) write_row(item);
    if (file_.scored > 0) {
      const double mean = score_ / static_cast<double>(file_.scored);
      (classify_ ? file_.accuracy : file_.rmse) = classify_ ? mean : std::sqrt(mean);
    }
    return std::move(file_);
  }

 private:
  void add_text(std::string_view text) { file_.text.append(",").append(csv_cell(text)); }
  void add_number(double number) {
    file_.text += ',';
    if (std::isfinite(number)) fmt::format_to(std::back_inserter(file_.text), "{}", static_cast<float>(number));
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
    file_.text = "id,prediction";
    if (has_times()) add_text("time");
    if (outputs_.of_steps) add_text(set_.is_table ? "line" : "step");
    if (classify_ || cols_ > 1) add_headings(classify_ ? "probability_" : "prediction_");
    if (set_.targets.cols == 1) add_text("target");
    if (set_.targets.cols > 1) add_headings("target_");
    file_.text += '\n';
  }

  // Probabilities, or values in the targets' units.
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

  void write_row(const Item& item) {
    const std::optional<Index> row = outputs_.of_steps ? std::optional(item.last_row) : std::nullopt;
    interpret(std::span(outputs_.values).subspan(item.first_value, cols_));
    if (!std::ranges::all_of(values_,
                             [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); })) {
      throw InputError(fmt::format("the prediction for {} is not finite; are its values far outside those of training?",
                                   set_.origin_of(*item.sequence, row).name));
    }
    const Index best = std::ranges::max_element(values_) - values_.begin();
    const Index place = set_.place_of(*item.sequence, item.last_row);
    file_.text += csv_cell(set_.id_of(*item.sequence, row));
    classify_ ? add_text(recipe_.classes[best]) : add_number(values_[0]);
    if (has_times()) add_text(set_.times[place]);
    if (row) add_text(std::to_string(set_.is_table ? set_.lines[place] : place + 1));
    for (Index col = 0; col < cols_ && (classify_ || cols_ > 1); ++col) add_number(values_[col]);
    if (set_.targets.cols > 0) {
      const std::span targets =
          set_.targets.read(set_.target_row({item.sequence->sequence, item.last_row, 1}), 1, scratch_);
      classify_ ? score_class(best, targets[0]) : score_values(targets);
    }
    file_.text += '\n';
  }

  // A class that the model never saw counts as a miss.
  void score_class(Index predicted, float label) {
    if (std::isnan(label)) return add_text("");
    const int known = known_classes_[static_cast<Index>(label)];
    add_text(known >= 0 ? recipe_.classes[known] : set_.classes[static_cast<Index>(label)]);
    ++file_.scored;
    score_ += known == predicted ? 1 : 0;
  }

  void score_values(std::span<const float> targets) {
    double squares = 0;
    for (Index col = 0; col < cols_; ++col) {
      add_number(targets[col]);
      squares += std::pow(values_[col] - targets[col], 2);
    }
    if (!std::isfinite(squares)) return;
    ++file_.scored;
    score_ += squares / static_cast<double>(cols_);
  }

  const Outputs& outputs_;
  const SequenceSet& set_;
  const DataRecipe& recipe_;
  bool classify_;
  Index cols_;
  std::vector<int> known_classes_;  // the model's number for each of the file's
  PredictionFile file_;
  double score_ = 0;
  std::vector<double> values_;
  std::vector<float> scratch_;
};

}  // namespace

PredictionFile make_prediction_file(const Outputs& outputs, const SequenceSet& set, const DataRecipe& recipe) {
  return Writer(outputs, set, recipe).write();
}

}  // namespace lockstep::predict
