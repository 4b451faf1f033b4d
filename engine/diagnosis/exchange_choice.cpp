#include "engine/diagnosis/exchange_choice.hpp"

#include <fmt/format.h>

#include "engine/io/units.hpp"

namespace lockstep {
namespace {

const char* precision_name(DType type) { return type == DType::bf16 ? "bf16" : "fp32"; }

}  // namespace

// A program's own exchange has no stand-in, and a trainer that does not say what PowerSGD would send has no others.
bool is_possible(const ExchangeModel& own, ExchangeKind kind) {
  if (kind == own.kind) return true;
  if (own.traits.name != name_of(own.kind) || own.traits.powersgd_bytes <= 0) return false;
  const auto bf16_bytes = static_cast<double>(own.elements() * size_of(DType::bf16));
  if (kind == ExchangeKind::powersgd) return own.traits.powersgd_bytes < bf16_bytes;
  return kind == ExchangeKind::allreduce || own.traits.shardable;
}

std::string ExchangeChoice::name() const {
  return compresses() ? name_of(kind) : fmt::format("{}, {}", name_of(kind), precision_name(type));
}

std::string ExchangeChoice::settings() const {
  std::string text;
  for (const auto& [changed, value] : changes) text += fmt::format("{}{} {}", text.empty() ? "" : " ", changed, value);
  return text;
}

ExchangeChoices choose_exchange(const ExchangeModel& own,
                                const std::function<double(const ExchangeModel&)>& step_with) {
  constexpr double kClearlyFaster = 0.97;
  constexpr double kWorthAnotherResult = 0.9;
  const auto choice_of = [&](ExchangeKind kind, DType type) {
    ExchangeModel model = own;
    model.kind = kind;
    model.type = type;
    ExchangeChoice choice{kind, type, step_with(model)};
    if (kind != own.kind) choice.changes.push_back({setting::kExchange, name_of(kind)});
    if (type != own.type) choice.changes.push_back({setting::kGradPrecision, precision_name(type)});
    return choice;
  };
  ExchangeChoices choices{.all = {choice_of(own.kind, own.type)}};
  std::optional<ExchangeChoice> uncompressed;
  if (!choices.all.front().compresses()) uncompressed = choices.all.front();
  for (const DType type : {DType::f32, DType::bf16}) {
    for (const ExchangeKind kind : {ExchangeKind::allreduce, ExchangeKind::sharded}) {
      if (!is_possible(own, kind) || (kind == own.kind && type == own.type)) continue;
      const ExchangeChoice& choice = choices.all.emplace_back(choice_of(kind, type));
      if (!uncompressed || choice.step_ms < kClearlyFaster * uncompressed->step_ms) uncompressed = choice;
    }
  }
  choices.best = choices.best_uncompressed = uncompressed.value_or(choices.all.front());
  if (own.kind == ExchangeKind::powersgd) {
    if (choices.best.step_ms >= kClearlyFaster * choices.all.front().step_ms) choices.best = choices.all.front();
  } else if (is_possible(own, ExchangeKind::powersgd)) {
    const ExchangeChoice& choice = choices.all.emplace_back(choice_of(ExchangeKind::powersgd, own.type));
    if (choice.step_ms < kWorthAnotherResult * choices.best.step_ms) choices.best = choice;
  }
  return choices;
}

std::string exchange_advice(const ExchangeChoices& choices) {
  const ExchangeChoice& best = choices.best;
  const ExchangeChoice& own = choices.all.front();
  if (best.changes.empty()) return "";
  if (best.compresses()) {
    const ExchangeChoice& other = choices.best_uncompressed;
    return "Compress the gradients with PowerSGD, which sends a small approximation of them. That changes the result, "
           "so check the validation loss." +
           (other.changes.empty() ? ""
                                  : fmt::format(" Without compression, {} gives about {} a step.", other.settings(),
                                                format_ms(other.step_ms)));
  }
  std::string advice;
  if (best.kind != own.kind) {
    advice = best.kind == ExchangeKind::sharded
                 ? "Shard the optimizer, so that each rank updates a part of the weights."
                 : "Use a plain allreduce.";
  }
  if (best.type == DType::bf16 && own.type != best.type)
    advice += std::string(advice.empty() ? "" : " ") +
              "Send the gradients as 16-bit numbers (bf16), which halves their bytes.";
  return advice;
}

}  // namespace lockstep
