// Would more GPUs help? Every figure here but `alone` is modelled.
#pragma once

#include "apps/diagnose/stored_run.hpp"
#include "engine/forecast/projection.hpp"

namespace lockstep::diagnose {

struct ForecastPoint {
  int ranks = 0;
  Link link;
  Projection projection;
  double speedup = 0;
};

struct LinkForecast {
  Link link;
  std::vector<ForecastPoint> strong;
  std::vector<ForecastPoint> weak;
  ForecastPoint pair;  // two ranks at the job's batch, or with a sample each if it has only one
  std::optional<double> break_even_batch;
};

struct Forecast {
  std::string command;
  StoredRun alone;
  std::vector<LinkForecast> links;
  double free_speedup = 0;  // of two ranks, if the exchange cost nothing
  std::vector<std::string> notes;
};

std::string forecast_text(const Forecast& forecast);
Json forecast_json(const Forecast& forecast);
ReportPage forecast_page(const Forecast& forecast);

}  // namespace lockstep::diagnose
