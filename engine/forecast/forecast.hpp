// Would more GPUs help? Each share of the batch is rehearsed once, and then projected over every link.
#pragma once

#include "engine/forecast/projection.hpp"
#include "engine/forecast/scaling.hpp"

namespace lockstep {

struct ForecastPlan {
  std::vector<int> ranks{2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};  // rising
  std::vector<Link> links;
  Link between_nodes = parse_link("ib200");
  int node_size = 8;
  // How the job exchanges its gradients.
  std::optional<double> bucket_mib;
  bool overlap = true;
};

struct ForecastPoint {
  int ranks = 0;
  Link link;
  Projection projection;
  double speedup = 0;  // in tokens a second
};

struct LinkForecast {
  Link link;
  std::vector<ForecastPoint> strong;
  std::vector<ForecastPoint> weak;
  ForecastPoint pair;  // two ranks at the job's batch, or with a sample each if it has only one
  std::optional<double> break_even_batch;
};

struct Forecast {
  const RunRecord& alone;  // measured on one rank; all the rest is modelled
  std::vector<LinkForecast> links;
  double free_speedup = 0;  // of two ranks, if the exchange cost nothing
  std::string verdict;
  std::vector<std::string> notes;
};

Forecast make_forecast(ScalableJob& job, const RunRecord& alone, const ForecastPlan& plan);

}  // namespace lockstep
