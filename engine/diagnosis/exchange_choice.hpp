// Which exchange suits a link and a batch. The findings and the forecast both choose by this.
#pragma once

#include "engine/diagnosis/overlap.hpp"

namespace lockstep {

struct ExchangeChoice {
  ExchangeKind kind = ExchangeKind::allreduce;
  DType type = DType::f32;
  double step_ms = 0;
  std::vector<SettingChange> changes;  // from the job's own exchange

  bool compresses() const { return kind == ExchangeKind::powersgd; }
  // Such as "sharded, bf16".
  std::string name() const;
  // The changes, for a sentence.
  std::string settings() const;
};

struct ExchangeChoices {
  std::vector<ExchangeChoice> all;  // the job's own is first
  // A simpler exchange keeps its place unless another is clearly faster.
  ExchangeChoice best;
  ExchangeChoice best_uncompressed;
};

// Whether the job could use that kind of exchange. PowerSGD counts only if it sends less than bf16 does.
bool is_possible(const ExchangeModel& own, ExchangeKind kind);
// `step_with` gives the step for an exchange.
ExchangeChoices choose_exchange(const ExchangeModel& own, const std::function<double(const ExchangeModel&)>& step_with);

// Says what to change and why. For PowerSGD it also says that the result changes, and what to do if it must not.
std::string exchange_advice(const ExchangeChoices& choices);

}  // namespace lockstep
