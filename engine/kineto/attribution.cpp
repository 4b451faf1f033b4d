#include "engine/kineto/attribution.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::kineto {
namespace {

// When the GPU's queue is full, a launch returns only once there is room.
Intervals launches_into_a_full_queue(const GpuTimeline& gpu) {
  constexpr double kUsualLaunchMs = 0.01;
  constexpr double kLongQueueMs = 2;
  std::vector<Interval> times;
  for (const GpuWork& each : gpu.work) {
    if (each.launch != nullptr && each.launch->ms() > kUsualLaunchMs &&
        each.time.begin > each.launch->end + kLongQueueMs)
      times.push_back({each.launch->begin + kUsualLaunchMs, each.launch->end});
  }
  return Intervals(std::move(times));
}

}  // namespace

Attribution::Attribution(const Trace& trace, const HostTimeline& host, const GpuTimeline& gpu)
    : free_(Intervals(gpu.steps)) {
  gpu.work.empty() ? attribute_cpu(trace, host) : attribute_gpu(trace, host, gpu);
}

void Attribution::give(Part part, const Intervals& time) {
  (*this)[part] = (*this)[part] | (free_ & time);
  free_ = free_ - time;
}

void Attribution::attribute_cpu(const Trace& trace, const HostTimeline& host) {
  std::vector<Interval> before_model;
  for (const HostStep& step : host.steps) {
    const Event* first = host.first_of_model(step);
    if (first == nullptr) continue;
    const std::span<const Event> scopes = beginning_in(trace.scopes, {step.begin, first->begin});
    const auto wrapper = std::ranges::find(scopes, Role::distributed_model, &Event::role);
    before_model.push_back({step.begin, wrapper != scopes.end() ? wrapper->begin : first->begin});
  }
  waiting = (host.python - host.loading) & host.collectives;
  Intervals making = Intervals(std::move(before_model)) - host.update - host.backward - waiting;
  if (!host.loading.all().empty()) making = making - host.python;
  input = (host.loading | making) & host.in_steps;
  give(Part::input, input);
  give(Part::exchange, waiting);
  give(Part::other, host.python);
  give(Part::backward, host.backward);
  give(Part::optimizer, host.update);
  give(Part::forward, host.in_steps);
}

// Whatever the host does between its last launch and a copy to the GPU is taken for making that copy's data. A
// pause right after the copy is the freeing of that data.
void Attribution::find_uploads(const HostTimeline& host, const GpuTimeline& gpu) {
  constexpr double kFewBytes = 64 * 1024;
  constexpr double kAtOnceMs = 0.01;
  constexpr double kFreedBytesPerMs = 5e6;  // at the slowest
  std::vector<double> launch_ends;
  for (const GpuWork& each : gpu.work) {
    if (each.launch != nullptr && host.trains(*each.launch)) launch_ends.push_back(each.launch->end);
  }
  if (!std::ranges::is_sorted(launch_ends)) std::ranges::sort(launch_ends);
  std::vector<Interval> making;
  std::vector<Interval> copies;
  std::vector<Interval> freeing;
  const HostStep* last_step = nullptr;
  const Event* first_of_model = nullptr;
  for (const GpuWork& each : gpu.work) {
    if (!is_upload(each.event->role) || each.launch == nullptr || each.phase != Part::forward) continue;
    const HostStep* step = host.step_at(each.launch->begin);
    if (step == nullptr || !host.trains(*each.launch)) continue;
    // Beside a loader, a small copy from within the model is of something else, such as indices.
    if (!host.loading.all().empty() && each.event->bytes() < kFewBytes) {
      if (std::exchange(last_step, step) != step) first_of_model = host.first_of_model(*step);
      if (first_of_model != nullptr && first_of_model->begin < each.launch->begin) continue;
    }
    const Event* around = host.operator_around(*each.launch);
    const Interval copy = around != nullptr ? *around : *each.launch;
    const auto later = std::ranges::upper_bound(launch_ends, copy.begin);
    making.push_back({later == launch_ends.begin() ? step->begin : std::max(step->begin, later[-1]), copy.begin});
    copies.push_back(copy);
    const std::span<const Interval> next = host.python.overlapping({copy.end, copy.end + kAtOnceMs});
    if (!next.empty())
      freeing.push_back({copy.end, std::min(next[0].end, copy.end + each.event->bytes() / kFreedBytesPerMs)});
  }
  uploading = Intervals(std::move(copies));
  input = Intervals(std::move(making)) - uploading;
  if (!host.loading.all().empty()) input = input - host.python;
  input = input | Intervals(std::move(freeing));
}

void Attribution::attribute_gpu(const Trace& trace, const HostTimeline& host, const GpuTimeline& gpu) {
  for (const Event& call : trace.calls) {
    if (call.role == Role::wait && host.trains(call)) waits.push_back(&call);
  }
  for (const GpuWork& each : gpu.work) {
    const bool blocks = each.event->role == Role::pageable_download || each.event->role == Role::pageable_upload;
    if (blocks && each.launch != nullptr && host.trains(*each.launch)) waits.push_back(each.launch);
  }
  std::vector<Interval> blocked;
  blocked.reserve(waits.size());
  for (const Event* call : waits) {
    const Event* around = host.operator_around(*call);
    blocked.push_back(around != nullptr && trace.name_of(*around) == "aten::item" ? *around : *call);
  }

  const Intervals in_collectives = (host.python - host.loading) & host.collectives;
  const Intervals transfers = gpu.time_in([](Role role) { return is_upload(role) || is_download(role); });
  for (std::size_t phase = 0; phase < kComputeParts.size(); ++phase)
    give(kComputeParts.at(phase), gpu.phases.at(phase));
  give(Part::exchange,
       gpu.time_in([](Role role) { return role == Role::collective_kernel || role == Role::peer_copy; }));
  give(Part::exchange, in_collectives | ((transfers | gpu.stalls) & host.collectives));
  give(Part::other, gpu.stalls);
  const Intervals busy = Intervals(gpu.steps) - free_;
  give(Part::copy, transfers);

  find_uploads(host, gpu);
  const Intervals in_driver =
      time_of(trace.calls, [&](const Event& call) { return call.role == Role::allocation && host.trains(call); });
  const Intervals in_waits(std::move(blocked));
  // Before the first step the GPU was busy with work that the account leaves out.
  const Intervals unfinished = busy | Intervals({{host.steps.front().begin, gpu.steps.front().begin}});
  waiting = ((in_waits & unfinished) | (in_waits - uploading - host.loading) | in_collectives) & host.in_steps;
  held_back = ((launches_into_a_full_queue(gpu) | (in_driver & unfinished)) & host.in_steps) - waiting;
  const Intervals working = host.in_steps - waiting - held_back;
  input = (host.loading | (input - in_driver - in_waits - host.update - host.backward)) & working;
  allocating = (in_driver & working) - input;
  copying = (uploading & working) - input - allocating;
  give(Part::input, input);
  give(Part::allocator, allocating);
  give(Part::copy, copying);
  (*this)[Part::launch] = std::move(free_);
}

}  // namespace lockstep::kineto
