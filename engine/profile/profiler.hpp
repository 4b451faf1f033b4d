// Adds up the timelines of a run's steps. It only reads events that are long done, and its memory is bounded.
#pragma once

#include <map>

#include "engine/profile/step_reducer.hpp"
#include "engine/profile/trace.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

enum class ProfileDepth { off, on, deep };

// A phase and its layer.
using SpanKey = std::pair<Activity, int>;

struct SpanTotal {
  double ms = 0;
  double paced_ms = 0;  // of that, in steps that the device began before the host had queued all of them
};

// What one rank knows by itself once the steps are over.
struct OwnProfile {
  RunProfile run;  // with this rank alone
  std::map<SpanKey, SpanTotal> spans;
  bool used_graphs = false;  // for the passes of a Session
};

class Profiler {
 public:
  // Communicates.
  Profiler(Platform& platform, const ParameterStore& parameters, ProfileDepth depth = ProfileDepth::on);

  // Steps are timed between these two. The device is idle at both, and what lies outside belongs to no step.
  void resume();
  void pause();
  // Every rank adds the same steps, in order. Those of the warm-up are not `timed`.
  void add(const StepTimeline& timeline, const QueuedSteps& steps, Index first_step, bool timed);

  // Communicates.
  OwnProfile finish(const std::vector<double>& bucket_bytes, DType gradient_type);
  // The steps of the warm-up train too, so this is only what they took beyond the usual `step_ms`.
  double warmup_ms(double step_ms) const;
  // This rank's events. Communicates.
  std::vector<TimelineEvent> events() const { return trace_.events(platform_.world(), sums_.layers); }

 private:
  using SampleUse = std::array<Index, 2>;  // a step and a sample

  // The counters that only grow. They are read where timing starts and stops.
  HostProfile usage() const;
  void add_spans(const StepTimeline& timeline, StepMeasurement& entry);
  void add_work(const QueuedSteps& steps, StepMeasurement& entry);
  void sample_memory(Index step);
  double repeated_share() const;

  Platform& platform_;
  DeviceKind device_;
  StepReducer reducer_;
  Trace trace_;
  Index steps_ = 0;
  double tokens_ = 0;
  double excess_tokens_ = 0;
  RankProfile sums_;
  std::map<SpanKey, SpanTotal> spans_;
  std::size_t buckets_in_group_ = 0;
  std::vector<SampleUse> ids_;  // of some steps
  std::vector<MemoryPoint> memory_;
  Index memory_interval_ = 1;
  double warmup_ms_ = 0;
  Index warmup_steps_ = 0;
  bool used_graphs_ = false;
  bool follows_ = false;
  HostProfile since_;
};

}  // namespace lockstep
