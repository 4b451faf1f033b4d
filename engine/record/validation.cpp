#include "engine/record/validation.hpp"

#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "engine/io/files.hpp"
#include "engine/record/json_field.hpp"

namespace lockstep {
namespace {

constexpr int kExamplesFormat = 1;

void bind_if_known(const JsonField& json, const char* name, std::optional<double>& score) {
  if (json.reading() || score) json.optional(name, score, kAnySign);
}

// JSON has null for a number that is not finite.
void bind_maybe_nan(const JsonField& json, const char* name, double& value) {
  if (json.reading()) value = std::nan("");
  json.optional(name, value, kAnySign);
}

void bind_scores(const JsonField& json, Scores& scores) {
  json.optional("rmse", scores.rmse, kAnySign);
  json.optional("mae", scores.mae, kAnySign);
  json.optional("nse", scores.nse, kAnySign);
  bind_if_known(json, "naive_rmse", scores.naive_rmse);
  bind_if_known(json, "naive_mae", scores.naive_mae);
  bind_if_known(json, "naive_nse", scores.naive_nse);
  bind_if_known(json, "coverage", scores.coverage);
}

void bind_named_scores(const JsonField& json, const char* list, const char* key, std::vector<NamedScores>& all) {
  if (!json.reading() && all.empty()) return;
  json.optional(list, all, [key](const JsonField& item, NamedScores& scores) {
    item.required(key, scores.name);
    item.optional("count", scores.count);
    bind_scores(item, scores);
  });
}

void bind_overall(const JsonField& json, Validation& validation) {
  json.optional("count", validation.count);
  bind_maybe_nan(json, "loss", validation.loss);
  bind_if_known(json, "accuracy", validation.accuracy);
  if (json.reading() || validation.rmse) bind_scores(json, validation);
  bind_if_known(json, "mean_nse", validation.mean_nse);
}

void bind_example_point(const JsonField& json, ExampleSeries::Point& point) {
  json.required("moment", point.moment, kAnySign);
  json.required("time", point.time);
  json.optional("lead", point.lead);
  bind_maybe_nan(json, "truth", point.truth);
  bind_maybe_nan(json, "prediction", point.prediction);
  bind_maybe_nan(json, "low", point.low);
  bind_maybe_nan(json, "high", point.high);
}

void bind_examples(const JsonField& json, std::vector<ExampleSeries>& examples) {
  int format = kExamplesFormat;
  json.required("format", format, NumberRange{.least = 1, .most = kExamplesFormat});
  json.required("examples", examples, [](const JsonField& item, ExampleSeries& example) {
    item.optional("id", example.id);
    item.optional("target", example.target);
    item.optional("has_dates", example.has_dates);
    item.required("points", example.points, bind_example_point);
  });
}

template <class Value>
std::string as_one_line(Value& value, void (*bind)(const JsonField&, Value&)) {
  Json json;
  bind({&json, JsonField::Direction::write}, value);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

// Returns what is wrong with the text, or nothing.
template <class Value>
std::string parse_into(const std::string& text, Value& value, void (*bind)(const JsonField&, Value&)) try {
  Json json = parse_shallow(text);
  bind({&json, JsonField::Direction::read}, value);
  return "";
} catch (const Json::exception& error) {
  return fmt::format("{:.200}", error.what());
} catch (const DamagedField& error) {
  return error.what();
}

}  // namespace

void bind_validation(const JsonField& json, Validation& validation) {
  bind_overall(json, validation);
  if (json.reading() || !validation.quantiles.empty()) json.optional("quantiles", validation.quantiles);
  if (json.reading() || !validation.by_lead.empty()) {
    Index lead = 0;
    json.optional("by_lead", validation.by_lead, [&lead](const JsonField& item, Scores& scores) {
      const auto place = static_cast<double>(++lead);
      item.required("lead", lead, NumberRange{place, place});
      bind_scores(item, scores);
    });
  }
  bind_named_scores(json, "by_id", "id", validation.by_id);
  bind_named_scores(json, "by_target", "target", validation.by_target);
}

void bind_epoch(const JsonField& json, EpochResult& epoch) {
  json.required("step", epoch.step);
  json.required("epoch", epoch.epoch);
  bind_maybe_nan(json, "train_loss", epoch.train_loss);
  bind_overall(json, epoch.validation);
}

std::string epoch_line(EpochResult epoch) { return as_one_line(epoch, bind_epoch); }

std::vector<EpochResult> read_epochs(const std::filesystem::path& file) {
  std::vector<EpochResult> epochs;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    EpochResult epoch;
    if (parse_into(line, epoch, bind_epoch).empty()) epochs.push_back(std::move(epoch));
  }
  return epochs;
}

std::string examples_text(std::vector<ExampleSeries> examples) { return as_one_line(examples, bind_examples); }

std::string read_examples(const std::filesystem::path& file, std::vector<ExampleSeries>& examples) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return "";
  std::string damage = parse_into(read_file(file), examples, bind_examples);
  if (!damage.empty()) examples.clear();
  return damage;
}

}  // namespace lockstep
