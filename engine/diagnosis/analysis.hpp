// What the checks for each cause share. They run in a fixed order, and each takes its cost out of `unexplained`, so no
// millisecond is blamed twice.
#pragma once

#include <functional>

#include "engine/diagnosis/findings.hpp"
#include "engine/diagnosis/overlap.hpp"

namespace lockstep {

class Analysis {
 public:
  explicit Analysis(const RunProfile& profile);

  const RunProfile& run;
  const double step_ms;
  Account unexplained;                  // of the critical path
  std::vector<double> lost_to_sharing;  // by rank: compute time that other threads of this job took
  Diagnosis diagnosis;

  // Both explain up to `ms` of the time that is still unexplained, and return how much that was.
  double take(Part part, double ms);
  double take_compute(double ms);
  bool significant(double ms) const { return ms >= kLeastShare * step_ms && ms > 0; }
  // Keeps a significant finding. One that costs half as much becomes a note, and a smaller one is dropped.
  void report(Finding finding);
  void note(std::string text) { diagnosis.notes.push_back(std::move(text)); }

  int slowest_rank(const std::function<double(const RankProfile&)>& ms_of) const;
  // The rank whose `part` is far above the others'.
  std::optional<int> culprit(Part part) const;
  // The step if each rank saves `saved_by` of its own time. It gets at most `most_saved_ms` shorter.
  double step_without(const std::function<double(const RankProfile&)>& saved_by, double most_saved_ms) const;
  // How much more of the exchange is exposed if backward takes `scale` times as long.
  double extra_exposure_ms(double scale) const;
  // The link that the exchange behaved like, and a model of the exchange. Both are empty if no gradients were sent.
  std::optional<Link> link() const;
  std::optional<ExchangeModel> exchange_model() const;
  bool on_one_machine() const;
  // Whether the exchange takes only what any takes, however few its bytes. Then no link and no compression would help.
  bool link_is_blameless() const;
  // Forward and backward by the size of a rank's share, and the step of one rank that has the whole batch.
  ComputeLine compute_line() const;
  double one_rank_ms() const;
  // Up to twice the batch. Empty if the data has too few samples for a clearly larger one.
  std::optional<int> larger_batch() const;

 private:
  static constexpr double kLeastShare = 0.1;
};

bool has_spare_core(const MachineProfile& machine);
// Whether mpirun gave the rank fewer cores than its part of the machine.
bool is_bound(const MachineProfile& machine);

// sharing.cpp
void check_shared_devices(Analysis& analysis);
void check_duplicated_work(Analysis& analysis);
// shares.cpp
void check_late_ranks(Analysis& analysis);
void check_small_batch(Analysis& analysis);
// feeding.cpp
void check_input(Analysis& analysis);
void check_copies(Analysis& analysis);
void check_allocator(Analysis& analysis);
void check_launches(Analysis& analysis);
// link.cpp
void check_contention(Analysis& analysis);
void check_exchange(Analysis& analysis);
// whole_run.cpp
void check_whole_run(Analysis& analysis);

}  // namespace lockstep
