// Gives each moment of a rank's steps to one part of the account. docs/traces.md states the rules.
#pragma once

#include "engine/kineto/gpu_timeline.hpp"

namespace lockstep::kineto {

struct Attribution {
  // A rank that has no work on a GPU is itself the device.
  Attribution(const Trace& trace, const HostTimeline& host, const GpuTimeline& gpu);

  std::array<Intervals, kPartNames.size()> parts;
  // The host's time. These do not overlap.
  Intervals waiting;  // for the GPU or for a collective
  Intervals input;
  Intervals copying;
  Intervals allocating;
  Intervals held_back;  // by a full queue, or by cudaFree

  std::vector<const Event*> waits;  // the calls that block
  Intervals uploading;              // the operators that copy the batch

  Intervals& operator[](Part part) { return parts.at(static_cast<std::size_t>(part)); }
  const Intervals& operator[](Part part) const { return parts.at(static_cast<std::size_t>(part)); }

 private:
  void attribute_cpu(const Trace& trace, const HostTimeline& host);
  void attribute_gpu(const Trace& trace, const HostTimeline& host, const GpuTimeline& gpu);
  void find_uploads(const HostTimeline& host, const GpuTimeline& gpu);
  // The part gets what is still free of that time.
  void give(Part part, const Intervals& time);

  Intervals free_;
};

}  // namespace lockstep::kineto
