#include "engine/kineto/rank_steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/kineto/outline.hpp"

namespace lockstep::kineto {
namespace {

// Adds up time by name, and finds the name that has most.
class Tally {
 public:
  void add(const Event& event, double ms) { by_name_.try_emplace(event.name, 0, &event).first->second.first += ms; }

  // Null unless one has at least that much.
  const Event* most(double least_ms) const {
    const auto found = std::ranges::max_element(by_name_, {}, [](const auto& each) { return each.second.first; });
    return found != by_name_.end() && found->second.first >= least_ms ? found->second.second : nullptr;
  }

 private:
  std::map<std::uint32_t, std::pair<double, const Event*>> by_name_;
};

class RankReducer {
 public:
  explicit RankReducer(const Trace& trace) : trace_(trace) {}

  RankSteps reduce() {
    describe_job();
    account_for_steps();
    if (rank_.on_gpu) measure_gpu();
    measure_host();
    find_origins();
    find_collectives();
    count_summed_passes();
    time_gradients();
    estimate_overhead();
    rank_.timeline = outline_of(trace_, host_, gpu_, attribution_);
    return std::move(rank_);
  }

 private:
  double a_step(double total) const { return total / static_cast<double>(host_.steps.size()); }
  bool has_scope(Role role) const { return std::ranges::any_of(trace_.scopes, has_role(role)); }
  bool in_a_step(const GpuWork& work) const { return work.launch != nullptr && host_.in_steps.holds(work.launched()); }

  void describe_job() {
    rank_ = {trace_.path, trace_.rank, trace_.process, !gpu_.work.empty()};
    rank_.job = {
        .world_size = trace_.world_size,
        .backend = trace_.backend,
        .step_bounds = host_.step_bounds,
        .has_host_events = !trace_.operators.empty(),
        .has_shapes = std::ranges::any_of(trace_.operators, [](const Event& each) { return each.elements > 0; }),
        .has_stacks = trace_.python_count > 0,
        .uses_ddp = has_scope(Role::distributed_model),
        .uses_data_parallel = has_scope(Role::data_parallel)};
    rank_.figures.recorder = trace_.recorder;
    const auto named = trace_.gpu_names.find(gpu_.gpu);
    rank_.profile.machine.device = !rank_.on_gpu ? "CPU" : named != trace_.gpu_names.end() ? named->second : "GPU";
    rank_.profile.machine.host = trace_.recorder.host;
  }

  void account_for_steps() {
    for (std::size_t index = 0; index < host_.steps.size(); ++index) {
      Step step{gpu_.steps[index], host_.steps[index].number};
      step.account.step_ms = step.ms();
      for (std::size_t part = 0; part < kPartNames.size(); ++part)
        step.account.parts.at(part) = attribution_.parts.at(part).ms_within(step);
      if (const Event* first = host_.first_of_model(host_.steps[index])) step.batch_elements = first->elements;
      rank_.steps.push_back(step);
    }
    rank_.exposed = attribution_[Part::exchange];
  }

  void measure_gpu() {
    constexpr std::size_t kKernelsListed = 20;
    TracedRank& figures = rank_.figures;
    figures.idle_percent = idle_percent(trace_);
    figures.overlap_percent = overlap_percent(trace_);
    figures.gpus = gpu_.gpu_count;
    figures.kernel_ms = a_step((gpu_.time_in(is_compute) & Intervals(gpu_.steps)).ms());
    std::vector<KernelProfile> kernels(trace_.names.size() * kComputeParts.size());
    double pageable_bytes = 0;
    const Event* last_launch = nullptr;
    for (const GpuWork& each : gpu_.work) {
      if (!in_a_step(each)) continue;
      const bool shares_launch = std::exchange(last_launch, each.launch) == each.launch;
      figures.launches += shares_launch ? 0 : a_step(1);
      rank_.job.has_graphs |= shares_launch;
      if (is_upload(each.event->role) && attribution_.uploading.holds(each.launched())) {
        rank_.profile.loader.copied_bytes += a_step(each.event->bytes());
        pageable_bytes += each.event->role == Role::pageable_upload ? a_step(each.event->bytes()) : 0;
      }
      if (!is_compute(each.event->role)) continue;
      figures.kernels += a_step(1);
      const auto phase = std::ranges::find(kComputeParts, each.phase) - kComputeParts.begin();
      KernelProfile& kernel = kernels[each.event->name * kComputeParts.size() + phase];
      if (kernel.launches == 0) kernel = {trace_.name_of(*each.event), name_of(each.phase)};
      kernel.launches += a_step(1);
      kernel.ms += a_step(each.time.ms());
    }
    figures.copies_are_pageable = pageable_bytes > rank_.profile.loader.copied_bytes / 2;
    std::erase_if(kernels, [](const KernelProfile& kernel) { return kernel.launches == 0; });
    std::ranges::stable_sort(kernels, std::greater{}, &KernelProfile::ms);
    kernels.resize(std::min(kernels.size(), kKernelsListed));
    kernels.shrink_to_fit();
    rank_.profile.replay.kernels = std::move(kernels);
    figures.unawaited_exchange_ms =
        a_step((rank_.exposed - gpu_.queued - attribution_.waiting - host_.collectives).ms());
  }

  void measure_host() {
    TracedRank& figures = rank_.figures;
    const Intervals dispatching = host_.in_steps - attribution_.waiting - attribution_.held_back - attribution_.input -
                                  attribution_.copying - attribution_.allocating;
    figures.input_ms = a_step(attribution_.input.ms());
    figures.copy_ms = a_step(attribution_.copying.ms());
    figures.allocator_ms = a_step(attribution_.allocating.ms());
    figures.wait_ms = a_step(attribution_.waiting.ms());
    figures.copy_wait_ms = a_step((attribution_.waiting & attribution_.uploading).ms());
    figures.dispatch_ms = a_step(dispatching.ms());
    figures.python_ms = a_step((dispatching & host_.python).ms());
    for (const Event& call : trace_.calls) {
      if (call.role == Role::allocation && attribution_.allocating.ms_within(call) > 0)
        rank_.profile.host.driver_calls += a_step(1);
    }
    rank_.profile.host.queue_ms = figures.dispatch_ms;
    rank_.profile.loader.fill_ms = figures.input_ms;
  }

  Origin origin_of(const Event* event) const {
    return event != nullptr ? Origin{trace_.name_of(*event), host_.function_at(event->begin)} : Origin{};
  }

  void find_origins() {
    TracedRank& figures = rank_.figures;
    Tally making;
    for (const Event& scope : trace_.scopes) {
      if (scope.role == Role::loader) making.add(scope, attribution_.input.ms_within(scope));
    }
    const Intervals in_script = attribution_.input - host_.loading;
    for (const Interval& time : in_script.all()) {
      for (const Event& each : beginning_in(trace_.operators, time)) making.add(each, each.ms());
    }
    figures.input = origin_of(making.most(attribution_.input.ms() / 3));
    if (figures.input.name.starts_with("enumerate(DataLoader)")) {
      const bool has_workers = figures.input.name.find("MultiProcessing") != std::string::npos;
      figures.input_source = has_workers ? InputSource::loader_workers : InputSource::loader;
    }

    Tally waiting;
    for (const Event* call : attribution_.waits) {
      if (!host_.in_steps.holds(call->begin)) continue;
      const Event* around = host_.operator_around(*call);
      waiting.add(around != nullptr ? *around : *call, attribution_.waiting.ms_within(*call));
      figures.waits += call->role == Role::wait ? a_step(1) : 0;
    }
    const Intervals in_collectives = attribution_.waiting & host_.python;
    for (const Event& scope : trace_.scopes) {
      if (scope.role == Role::collective) waiting.add(scope, in_collectives.ms_within(scope));
    }
    figures.wait = origin_of(waiting.most(0));
  }

  void add_collective(const Event& sized, Interval time, double launched, std::string kind, ProcessGroup group) {
    const HostStep* step = host_.step_at(launched);
    if (step == nullptr) return;
    const bool is_allreduce = sums(kind);
    rank_.collectives.push_back({time, step->number, std::move(kind), std::move(group), sized.bytes(), is_allreduce});
    if (is_allreduce) allreduce_launches_.push_back(launched);
    (sized.element_bytes == 2 ? half_bytes_ : other_bytes_) += is_allreduce ? sized.bytes() : 0;
  }

  void find_collectives() {
    bool past_earlier_steps = trace_.calls.empty();  // whose launches came before the trace
    std::vector<Event> annotations;
    std::ranges::copy_if(trace_.scopes, std::back_inserter(annotations), has_role(Role::collective_launch));
    for (const GpuWork& each : gpu_.work) {
      past_earlier_steps |= each.launch != nullptr;
      if (each.event->role != Role::collective_kernel || !trace_.rank || !past_earlier_steps) continue;
      const Event* sized = each.event;
      const auto later = std::ranges::upper_bound(annotations, each.launched(), {}, &Event::begin);
      if (sized->elements == 0 && later != annotations.begin() && later[-1].holds(each.launched())) sized = &later[-1];
      const std::string& name = trace_.name_of(*each.event);
      const auto group = trace_.groups.find(each.event->number);
      add_collective(*sized, each.time, each.launched(), name.substr(0, name.find('(')),
                     group != trace_.groups.end() ? group->second : ProcessGroup{});
    }
    for (const Event& scope : trace_.scopes) {
      if (scope.role != Role::collective) continue;
      // Gloo's thread first waits until the GPU has made the data, which is no wait for a peer.
      const std::span<const Event> calls = beginning_in(trace_.calls, scope);
      const auto wait = std::ranges::find_if(calls, [&](const Event& call) {
        return call.role == Role::wait && !host_.trains(call) && call.place == scope.place;
      });
      const double begin = wait != calls.end() ? std::min(wait->end, scope.end) : scope.begin;
      add_collective(scope, {begin, scope.end}, scope.begin, trace_.name_of(scope), {});
    }
    rank_.has_half_gradients = half_bytes_ > other_bytes_;
    rank_.figures.collective_ms = a_step(time_of(rank_.collectives, [](const Collective&) { return true; }).ms());
  }

  // A pass counts if gradients are summed before the next begins. A loss or a metric is far fewer bytes than they.
  void count_summed_passes() {
    std::vector<double> bytes(host_.passes.size());
    for (std::size_t index = 0; const Collective& collective : rank_.collectives) {
      if (!collective.is_allreduce) continue;
      const double launched = allreduce_launches_[index++];
      const auto next = std::ranges::upper_bound(host_.passes, launched, {}, &Interval::begin);
      if (next != host_.passes.begin()) bytes[next - host_.passes.begin() - 1] += std::max(collective.bytes, 1.0);
      rank_.job.sums_during_backward |= rank_.job.uses_ddp || host_.backward.holds(launched);
    }
    const double updates = std::ssize(time_of(trace_.scopes, has_role(Role::update)).all());
    if (bytes.empty() || updates == 0) return;
    const double most = std::ranges::max(bytes);
    rank_.job.summed_passes = std::ranges::count_if(bytes, [&](double each) { return each > most / 2; }) / updates;
  }

  // The mean over the passes that have as many gradients as any.
  void time_gradients() {
    std::vector<LayerProfile>& layers = rank_.profile.layers;
    double passes = 0;
    for (const Interval& pass : host_.backward.all()) {
      if (host_.step_at(pass.begin) == nullptr) continue;
      std::vector<Event> gradients;
      std::ranges::copy_if(beginning_in(trace_.scopes, pass), std::back_inserter(gradients), has_role(Role::gradient));
      if (gradients.empty() || gradients.size() < layers.size()) continue;
      if (gradients.size() > layers.size()) {
        layers.assign(gradients.size(), {});
        passes = 0;
      }
      ++passes;
      const double end = gpu_.done_with(gradients.back().end);
      double begin = gpu_.done_with(pass.begin);
      for (std::size_t index = 0; index < gradients.size(); ++index) {
        LayerProfile& layer = layers[layers.size() - 1 - index];
        const double ready = std::clamp(gpu_.done_with(gradients[index].end), begin, std::max(begin, end));
        layer.elements = std::llround(gradients[index].elements);
        layer.backward_ms += (ready - begin - layer.backward_ms) / passes;
        begin = ready;
        layer.lead_ms += (std::max(end - ready, 0.0) - layer.lead_ms) / passes;
      }
    }
    for (std::size_t index = 0; index < layers.size(); ++index) layers[index].name = fmt::format("gradient {}", index);
  }

  // docs/traces.md says how these were measured.
  void estimate_overhead() {
    const double operator_us = rank_.job.has_shapes ? 3 : 2;
    constexpr double kCallUs = 2;
    constexpr double kPythonUs = 0.3;
    const double us = operator_us * static_cast<double>(trace_.operator_count) +
                      kCallUs * static_cast<double>(trace_.call_count) +
                      kPythonUs * static_cast<double>(trace_.python_count);
    rank_.figures.estimated_overhead_ms = a_step(us / 1e3 + (trace_.profiler_time & host_.in_steps).ms());
  }

  const Trace& trace_;
  const HostTimeline host_{trace_};
  const GpuTimeline gpu_{trace_, host_};
  const Attribution attribution_{trace_, host_, gpu_};
  RankSteps rank_;
  std::vector<double> allreduce_launches_;
  double half_bytes_ = 0;
  double other_bytes_ = 0;
};

}  // namespace

RankSteps steps_of(const Trace& trace) { return RankReducer(trace).reduce(); }

}  // namespace lockstep::kineto
