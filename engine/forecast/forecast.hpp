// Would more GPUs help? Each share of the batch is projected over every link.
#pragma once

#include "engine/forecast/workload.hpp"

namespace lockstep {

struct ForecastPlan {
  std::vector<int> ranks{2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};  // rising
  std::vector<Link> links;
  // If neither is given, a link given as a rate and a latency holds for any number of ranks.
  std::optional<Link> between_nodes;
  std::optional<int> node_size;
  int network_cards = 1;
  std::optional<double> bucket_mib;
  bool overlap = true;
};

struct ForecastPoint {
  int ranks = 0;
  Link link;
  Projection projection;
  double speedup = 0;  // in tokens a second

  double speedup_with(const ExchangeChoice& choice) const { return speedup * projection.step_ms / choice.step_ms; }
};

struct LinkForecast {
  Link link;
  std::vector<ForecastPoint> strong;
  std::vector<ForecastPoint> weak;
  ForecastPoint pair;
  std::optional<double> break_even_batch;  // empty if it is out of reach, or more than the data has
};

struct Forecast {
  Workload workload;
  std::vector<LinkForecast> links;
  double free_speedup = 0;  // of two ranks, if the exchange cost nothing
  std::string verdict;
  std::vector<std::string> notes;

  // The point that the verdict is about.
  const ForecastPoint& headline_of(const LinkForecast& row) const {
    return workload.rehearsed ? row.pair : row.weak.front();
  }
};

Forecast make_forecast(const Workload& workload, const ForecastPlan& plan);

}  // namespace lockstep
