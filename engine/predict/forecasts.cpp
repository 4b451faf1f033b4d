// Forecasts as a CSV file, with a row for each id, origin and lead. docs/forecasting.md lists its columns.
#include <fmt/format.h>

#include "engine/data/text/words.hpp"
#include "engine/data/time/iso.hpp"
#include "engine/io/plural.hpp"
#include "engine/predict/prediction_data.hpp"
#include "engine/predict/value_cells.hpp"
#include "engine/train/inference.hpp"

namespace lockstep::predict {
namespace {

// The file must go on past its last observation, with the inputs that are known in advance.
void require_known_future(const Selection& rows, const Selection::Part& part, int horizon) {
  const SequenceSet& set = *rows.set;
  const RowRange ahead{part.rows.sequence, part.rows.last(), horizon + 1};
  std::vector<std::string> names;
  bool complete = ahead.last() <= part.whole->last() && rows.gaps_in(ahead).empty();
  for (Index col = 0; col < set.inputs.cols; ++col) {
    if (set.channels[col].role != ChannelRole::known) continue;
    names.push_back(set.channels[col].name);
    for (Index row = ahead.first; complete && row <= ahead.last(); ++row)
      complete = std::isfinite(set.inputs.held[row * set.inputs.cols + col]);
  }
  if (names.empty() || complete) return;
  throw InputError(fmt::format(
      "the model takes {} for each step that it forecasts. After {}, add the next {} with just "
      "the time and those values, and the other cells empty; or pass {}",
      listed(names), set.origin_of(*part.whole, part.rows.last()).name, counted(horizon, "row"), setting::kBacktest));
}

// Each sequence's last window. An earlier one would forecast what has already happened.
SampleList last_windows(const PredictionData& data, std::vector<std::string>& notes) {
  const Selection& all = data.rows();
  Selection last{.set = all.set, .gaps = all.gaps};
  for (const auto& [whole, rows] : all.parts) {
    const Index length = std::min<Index>(rows.length, data.window());
    if (length == data.window()) require_known_future(all, {whole, rows}, data.rules().horizon);
    last.parts.push_back({whole, {rows.sequence, rows.last() - length + 1, length}});
    if (whole->last() > rows.last() && data.rules().known_inputs.empty() && notes.empty()) {
      notes.push_back(fmt::format("The rows after {} have no observation, so the forecast starts there.",
                                  all.set->origin_of(*whole, rows.last()).name));
    }
  }
  return {last, data.window(), WindowTargets::none};
}

class ForecastWriter {
 public:
  ForecastWriter(OutputFile& file, const SequenceSet& set, const DataRecipe& recipe, bool with_truth,
                 PredictionResult& result)
      : lines_(file),
        cells_(recipe),
        set_(set),
        rules_(recipe.rules.samples),
        with_truth_(with_truth),
        result_(result) {
    for (const char* heading : {"id", "prediction", "time", "lead", "origin"}) lines_.add_text(heading);
    cells_.write_headings(lines_, with_truth);
    lines_.end_line();
  }

  void write(const RowRange& sequence, Index origin, std::span<const float> outputs) {
    const std::string id = set_.id_of(sequence, std::nullopt);
    const std::string from = time_of(sequence, origin);
    std::vector<float> last_known(rules_.target_inputs.size());
    for (Index target = 0; target < std::ssize(last_known); ++target)
      last_known[target] = last_known_value(set_, rules_, origin, target);
    const Index outputs_a_lead = std::ssize(outputs) / rules_.horizon;
    for (int lead = 1; lead <= rules_.horizon; ++lead) {
      if (!cells_.take(&outputs[(lead - 1) * outputs_a_lead], last_known))
        throw not_finite(set_.origin_of(sequence, origin).name);
      lines_.add_text(id);
      lines_.add_number(cells_.prediction());
      lines_.add_text(time_of(sequence, origin, lead));
      lines_.add_text(std::to_string(lead));
      lines_.add_text(from);
      cells_.write(lines_, with_truth_ ? set_.targets.read(origin + lead, 1, scratch_) : std::span<const float>(),
                   result_);
      lines_.end_line();
      ++result_.count;
    }
  }

 private:
  // Rows that the file has keep their times, so a user can list the days that a market is open.
  std::string time_of(const RowRange& sequence, Index origin, int lead = 0) const {
    if (set_.moments.empty() || !rules_.spacing) return std::to_string(origin + lead - sequence.first + 1);
    const Index row = std::min(origin + lead, sequence.last());
    const double moment = set_.moment_of(row);
    const auto beyond = static_cast<int>(origin + lead - row);
    const double before = set_.moment_of(std::max(row - 1, sequence.first));
    return iso_text(beyond == 0 ? moment : rules_.spacing->after(before, moment, beyond), set_, rules_.spacing);
  }

  CsvLines lines_;
  ValueCells cells_;
  const SequenceSet& set_;
  const SampleRules& rules_;
  bool with_truth_;
  PredictionResult& result_;
  std::vector<float> scratch_;
};

}  // namespace

PredictionResult predict_forecasts(const PredictOptions& options, const TrainedModel& trained, Platform& platform) {
  PredictionData data(options, trained);
  PredictionResult result;
  const SampleList samples = options.backtest
                                 ? SampleList(data.rows(), data.window(), WindowTargets::none, data.rules().horizon)
                                 : last_windows(data, result.notes);
  data.describe(samples, result);
  const std::unique_ptr<StoredSource> source = data.make_source(samples, result);
  const std::unique_ptr<Model> model = trained.build(data.window(), platform, {1, 1});
  write_file_atomically(options.out, [&](OutputFile& out) {
    ForecastWriter writer(out, samples.set(), trained.recipe, options.backtest, result);
    infer(platform, *model, *source, 1, [&](const Batch& batch, ConstMatrix outputs) {
      const std::vector<float> values = download<float>(outputs, platform.compute());
      const PackedIndex& index = batch.layout.host;
      for (const int slot : slots_by_id(index)) {
        writer.write(samples.sequence_of(index.ids[slot]), samples[index.ids[slot]].last(),
                     std::span(values).subspan(slot * outputs.cols, outputs.cols));
      }
    });
  });
  return result;
}

}  // namespace lockstep::predict
