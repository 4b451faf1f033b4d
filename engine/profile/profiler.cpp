#include "engine/profile/profiler.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "comm/world/host.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kMostBucketGroups = 64;

// "lstm.weight_ih_l2" is in the layer "lstm.l2", and "layers.0.bias" in "layers.0".
std::string layer_name(const std::string& parameter) {
  const std::size_t dot = parameter.rfind('.');
  const std::size_t depth = parameter.rfind("_l");
  const bool stacked = depth != std::string::npos && depth > dot &&
                       parameter.find_first_not_of("0123456789", depth + 2) == std::string::npos;
  return parameter.substr(0, dot) + (stacked ? "." + parameter.substr(depth + 1) : "");
}

std::vector<LayerProfile> layers_of(const ParameterStore& parameters) {
  const std::vector<NamedParameter> named = parameters.named();
  std::vector<LayerProfile> layers;
  for (int layer = 0; layer < std::ssize(parameters.layers_in_backward_order()); ++layer) {
    const ParameterRange range = parameters.layer_range(layer);
    const auto first = std::ranges::find_if(named, [&](const NamedParameter& each) {
      return each.range.begin >= range.begin && each.range.begin < range.end;
    });
    layers.push_back({layer_name(first->name), range.size()});
  }
  return layers;
}

}  // namespace

Profiler::Profiler(Platform& platform, const ParameterStore& parameters, ProfileDepth depth)
    : platform_(platform),
      device_(platform.device().info().kind),
      reducer_(platform.world(), [&platform](const auto& done) { platform.wait(done, "the other ranks' step times"); }),
      trace_(device_, platform.world().size()),
      sums_{.layers = layers_of(parameters)} {
  platform.spans().record_spans(depth != ProfileDepth::off);
}

HostProfile Profiler::usage() const {
  const AllocatorStatistics memory = platform_.memory().statistics();
  const int threads = device_ == DeviceKind::cpu ? platform_.device().info().multiprocessors : 1;
  const double thread_ms = thread_cpu_ms();
  return {.on_core_ms = thread_ms,
          .other_threads_ms = process_cpu_ms() - threads * thread_ms,
          .driver_calls = static_cast<double>(memory.driver_allocations),
          .allocations = static_cast<double>(memory.allocations)};
}

void Profiler::resume() {
  follows_ = false;
  since_ = usage();
  platform_.spans().start();
}

void Profiler::pause() {
  platform_.spans().stop();
  if (!std::exchange(follows_, false)) return;  // no step was timed since resume(), or this is a second pause
  const HostProfile now = usage();
  for (const auto counter : {&HostProfile::on_core_ms, &HostProfile::other_threads_ms, &HostProfile::driver_calls,
                             &HostProfile::allocations})
    sums_.host.*counter += now.*counter - since_.*counter;
}

void Profiler::add(const StepTimeline& timeline, const QueuedSteps& steps, Index first_step, bool timed) {
  sample_memory(first_step);
  if (!timed) {
    warmup_ms_ += timeline.step_ms;
    warmup_steps_ += std::ssize(steps.tokens);
    since_ = usage();
    return;
  }
  StepMeasurement entry{.account = {.step_ms = timeline.step_ms}, .steps = std::ssize(steps.tokens)};
  add_spans(timeline, entry);
  add_work(steps, entry);
  steps_ += entry.steps;
  used_graphs_ |= steps.as_graph;
  reducer_.add(std::move(entry));
  trace_.add(timeline, first_step, std::exchange(follows_, true));
}

void Profiler::add_spans(const StepTimeline& timeline, StepMeasurement& entry) {
  for (const PartInterval& interval : intervals_of(timeline, device_)) {
    entry.account[interval.part] += interval.ms;
    if (interval.span == nullptr) continue;
    SpanTotal& total = spans_[{interval.span->activity, interval.span->detail}];
    total.ms += interval.ms;
    if (!timeline.host_ahead) total.paced_ms += interval.ms;
  }
  if (!timeline.host_ahead) sums_.host.paced_ms += timeline.step_ms;

  // The last span of a layer's backward counts, as earlier ones are of micro-batches that send nothing.
  std::vector<double> ready_ms(sums_.layers.size());
  double backward_end_ms = 0;
  std::optional<double> first_bucket_ms;
  std::vector<double> exchanges_ms(1);  // the loss, then the buckets
  for (const Span& span : timeline.spans) {
    const double on_host_ms = ms_between(span.host_begin, span.host_end);
    if (span.track == Track::exchange) {
      exchanges_ms.resize(std::max<std::size_t>(exchanges_ms.size(), span.detail + 2));
      (span.activity == Activity::exchange ? exchanges_ms[span.detail + 1] : sums_.exchange_arithmetic_ms) +=
          span.end_ms - span.begin_ms;
      if (span.detail == 0 && !first_bucket_ms) {
        first_bucket_ms = span.begin_ms;
        sums_.buckets_held_back = true;
      }
    } else if (span.track == Track::host) {
      (span.activity == Activity::allocator ? sums_.host.queue_ms : sums_.host.off_core_ms) -= on_host_ms;
    } else if (span.activity == Activity::exchange) {
      sums_.host.off_core_ms -= on_host_ms;
    } else {
      sums_.host.queue_ms += on_host_ms;
      if (span.activity == Activity::backward)
        sums_.buckets_held_back = false;  // spans come in the order they were queued
      if (span.activity == Activity::backward || span.activity == Activity::whole_steps) backward_end_ms = span.end_ms;
      if (span.activity == Activity::backward && span.detail < std::ssize(ready_ms))
        ready_ms[span.detail] = span.end_ms;
    }
  }
  for (std::size_t layer = 0; layer < ready_ms.size(); ++layer) {
    if (ready_ms[layer] > 0) sums_.layers[layer].lead_ms += backward_end_ms - ready_ms[layer];
  }
  if (first_bucket_ms) sums_.first_bucket_lead_ms += backward_end_ms - *first_bucket_ms;

  buckets_in_group_ = std::max<std::size_t>(1, (exchanges_ms.size() + kMostBucketGroups - 2) / kMostBucketGroups);
  entry.exchanges_ms = {exchanges_ms.front()};
  for (std::size_t bucket = 0; bucket + 1 < exchanges_ms.size(); ++bucket) {
    if (bucket % buckets_in_group_ == 0) entry.exchanges_ms.push_back(0);
    entry.exchanges_ms.back() += exchanges_ms[bucket + 1];
  }
}

void Profiler::add_work(const QueuedSteps& steps, StepMeasurement& entry) {
  const ShareWork& work = steps.work;
  entry.work = {static_cast<double>(work.samples), static_cast<double>(work.tokens),
                static_cast<double>(work.longest * entry.steps)};
  for (const auto count : {&WorkProfile::samples, &WorkProfile::tokens, &WorkProfile::longest})
    sums_.work.*count += entry.work.*count;
  for (const Index tokens : steps.tokens) tokens_ += static_cast<double>(tokens);
  excess_tokens_ += static_cast<double>(work.excess_tokens);

  LoaderProfile& loader = sums_.loader;
  loader.prefetched = work.prefetched;
  loader.drawn_on_host = work.drawn_on_host;
  loader.fill_ms += work.fill_ms;
  loader.fill_cpu_ms += work.fill_cpu_ms;
  loader.copy_call_ms += work.copy_call_ms;
  loader.copied_bytes += static_cast<double>(work.copied_bytes);
  loader.padding_bytes += static_cast<double>(work.padding_bytes);

  // Ranks compare the samples of the timed steps 1, 2, 4, 8 and so on. Of a huge share, the lowest ids will do.
  constexpr std::size_t kMostIds = 4096;
  if (!std::has_single_bit(static_cast<std::uint64_t>(steps_ + 1))) return;
  std::vector<Index> ids = work.ids;
  std::ranges::sort(ids);
  ids.resize(std::min(ids.size(), kMostIds));
  for (const Index id : ids) ids_.push_back({steps_, id});
}

void Profiler::sample_memory(Index step) {
  constexpr std::size_t kMostPoints = 64;
  if (!memory_.empty() && step < memory_.back().step + memory_interval_) return;
  const AllocatorStatistics memory = platform_.memory().statistics();
  const auto mib = [&](std::size_t bytes) {
    return static_cast<double>(bytes + platform_.compute().workspace_bytes()) / kMebibyte;
  };
  memory_.push_back({step, mib(memory.peak_live_bytes), mib(memory.reserved_bytes)});
  if (memory_.size() < kMostPoints) return;
  for (std::size_t kept = 0; kept < kMostPoints / 2; ++kept) memory_[kept] = memory_[2 * kept];
  memory_.resize(kMostPoints / 2);
  memory_interval_ = memory_[1].step - memory_[0].step;
}

double Profiler::repeated_share() const {
  std::set<SampleUse> distinct;
  double all = 0;
  const std::string own(reinterpret_cast<const char*>(ids_.data()), ids_.size() * sizeof(SampleUse));
  for (const std::string& bytes : platform_.world().gather(own)) {
    std::vector<SampleUse> ids(bytes.size() / sizeof(SampleUse));
    std::ranges::copy(bytes, reinterpret_cast<char*>(ids.data()));
    distinct.insert(ids.begin(), ids.end());
    all += static_cast<double>(ids.size());
  }
  return all > 0 ? 1 - static_cast<double>(distinct.size()) / all : 0;
}

double Profiler::warmup_ms(double step_ms) const {
  return std::max(0.0, warmup_ms_ - step_ms * static_cast<double>(warmup_steps_));
}

OwnProfile Profiler::finish(const std::vector<double>& bucket_bytes, DType gradient_type) {
  const StepTotals& totals = reducer_.finish();
  const double per_step = 1 / static_cast<double>(std::max<Index>(steps_, 1));
  const auto mean = [&](const WorkProfile& sum) -> WorkProfile {
    return {sum.samples * per_step, sum.tokens * per_step, sum.longest * per_step};
  };
  OwnProfile own{.run = {.device = device_,
                         .rehearsal = platform_.rehearsal(),
                         .timed_steps = steps_,
                         .ranks = {sums_},
                         .tokens = tokens_ * per_step,
                         .most_work = mean(totals.most_work),
                         .fair_tokens = (totals.most_work.tokens - excess_tokens_) * per_step,
                         .repeated_share = repeated_share(),
                         .gradient_type = gradient_type,
                         .training_ms = totals.account.step_ms * per_step * static_cast<double>(warmup_steps_ + steps_),
                         .memory = memory_}};
  own.used_graphs = used_graphs_;
  for (const auto& [key, total] : spans_) own.spans[key] = {total.ms * per_step, total.paced_ms * per_step};

  RunProfile& run = own.run;
  if (!totals.transfers_ms.empty()) run.small_exchange_ms = totals.transfers_ms.front() * per_step;
  for (std::size_t group = 1; group < totals.transfers_ms.size() && platform_.transport() != nullptr; ++group) {
    const std::size_t first = (group - 1) * buckets_in_group_;
    const std::size_t end = std::min(first + buckets_in_group_, bucket_bytes.size());
    const std::span bytes = std::span(bucket_bytes).subspan(first, end - first);
    run.buckets.push_back({std::reduce(bytes.begin(), bytes.end()), totals.transfers_ms[group] * per_step,
                           static_cast<int>(bytes.size())});
  }

  RankProfile& rank = run.ranks.front();
  rank.account.add(totals.account, per_step);
  rank.when_last.add(totals.when_last, per_step);
  rank.last_share = static_cast<double>(totals.steps_last) * per_step;
  rank.hidden_exchange_ms = std::max(0.0, run.transfer_ms() - rank.account[Part::exchange]);
  rank.work = mean(sums_.work);
  HostProfile& host = rank.host;
  host.other_threads_ms = std::max(0.0, host.other_threads_ms);
  // The sum so far is minus the time that the thread chose to wait.
  host.off_core_ms =
      device_ == DeviceKind::cpu ? std::max(0.0, host.off_core_ms + totals.account.step_ms - host.on_core_ms) : 0;
  LoaderProfile& loader = rank.loader;
  for (double* sum :
       {&rank.first_bucket_lead_ms, &rank.exchange_arithmetic_ms, &loader.fill_ms, &loader.fill_cpu_ms,
        &loader.copy_call_ms, &loader.copied_bytes, &loader.padding_bytes, &host.queue_ms, &host.paced_ms,
        &host.on_core_ms, &host.other_threads_ms, &host.off_core_ms, &host.driver_calls, &host.allocations}) {
    *sum *= per_step;
  }
  for (LayerProfile& layer : rank.layers) layer.lead_ms *= per_step;
  return own;
}

}  // namespace lockstep
