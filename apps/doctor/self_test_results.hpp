// What the self-test found, and its two forms: the file, and the text for a terminal.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "engine/io/json.hpp"

namespace lockstep::doctor {

enum class RankLayout { gpus, parts_of_one_gpu, shared_gpu, cpus };

// `unavailable` is no fault: the transport has said why it cannot serve this machine.
enum class TrialStatus { passed, differs, failed, hung, unavailable, not_run };

struct TrainerJob {
  std::string command;
  double seconds = 0;
  std::string failure;
  std::vector<double> losses;
  std::optional<double> step_ms;  // the median
  Json summary;                   // the parts of it that say what ran and where the time went
};

// One exchange over one transport.
struct Trial {
  std::string transport;
  std::string exchange;
  TrialStatus status = TrialStatus::not_run;
  std::string reason;  // unless it passed
  std::optional<double> loss_difference;
  std::optional<double> tolerance;
  std::optional<TrainerJob> run;
  std::optional<TrainerJob> rehearsal;
};

struct SelfTestResults {
  RankLayout layout = RankLayout::cpus;
  int ranks = 2;
  std::vector<std::string> notes;
  Json doctor;                                   // its whole report; null if it gave none
  std::map<std::string, TrainerJob> references;  // on one rank, by exchange
  std::vector<Trial> trials;
  double seconds = 0;
  bool finished = false;

  bool passed() const;
};

// The largest difference at any step, as a share of the reference's loss there. It is infinite if a loss is missing or
// is not a number.
double loss_difference(std::span<const double> losses, std::span<const double> reference);

std::string results_json(const SelfTestResults& results);
// The text comes in pieces, since a trial is shown as soon as it ends.
std::string heading_text(const SelfTestResults& results);
std::string trial_text(const Trial& trial);
std::string verdict_text(const SelfTestResults& results);

}  // namespace lockstep::doctor
