// What a job would take on ranks and links that are not there. Compute comes from rehearsals over a free link, and the
// exchange is added by the formula that a rehearsal waits for, so one rehearsal serves every link.
#pragma once

#include "engine/diagnosis/exchange_choice.hpp"

namespace lockstep {

// One rank's step when the exchange costs nothing.
struct RehearsedShare {
  double samples = 0;
  Account account;
  std::vector<LayerProfile> layers;
  double update_ms = 0;  // of that step, as ExchangeModel counts it
  double work = 1;       // the mean rank's tokens, over those of the job on one rank
};

struct Projection {
  double step_ms = 0;
  // The range allows for other machines with such a link, and for an exchange that slows backward.
  double least_step_ms = 0;
  double most_step_ms = 0;
  double exposed_ms = 0;
  std::optional<double> best_bucket_mib;  // empty if the default is as good
  double best_step_ms = 0;
  ExchangeChoices exchanges;
};

// `exchange` gives all but the layers.
Projection project(const RehearsedShare& share, ExchangeModel exchange);
// The step with its range.
std::string step_text(const Projection& projection);

// The batch from which two ranks beat one, which takes `alone_ms` for `alone_samples`. `shares` are of different sizes;
// between and beyond them compute is taken to be linear. Empty if two ranks still lose at 64 times the largest.
std::optional<double> break_even_batch(std::vector<RehearsedShare> shares, double alone_samples, double alone_ms,
                                       const ExchangeModel& exchange);

}  // namespace lockstep
