// Nothing runs here. The streams only note what each piece of work is certain to come after, so a missing wait shows
// every time, where on real streams it would spoil a step now and then.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "api/lockstep_labs.hpp"
#include "labs/checks/checks.hpp"

namespace lockstep::lab {
namespace {

// How much work is certain to be over at some point of a stream, counted from the start of the run.
struct Progress {
  Index backwards = 0;
  Index sums_on_exchange = 0;
};

struct NotedSum {
  ParameterRange range;
  Index call = 0;             // the submit that queued it, counted from 0; finish() comes after the last
  Index after_backwards = 0;  // of this step
  bool on_exchange = false;
  Index number = 0;  // among the run's sums on the exchange stream, from 1
};

struct NotedStep {
  int number = 0;  // from 1
  Index bucket_size = 0;
  std::vector<ParameterRange> layers;
  std::vector<NotedSum> sums;
  std::vector<Index> sums_awaited;  // by the compute stream, after each call

  Index size() const { return layers.back().end; }
  std::string call_name(Index call) const {
    return call < std::ssize(layers) ? fmt::format("submit({{{}, {}}})", layers[call].begin, layers[call].end)
                                     : "finish()";
  }
  std::string sums_text() const {
    std::string text = sums.empty() ? "\nYou queued no allreduce in this step." : "\nYou queued in this step:";
    constexpr std::size_t kMostShown = 12;
    for (const NotedSum& sum : std::span(sums).first(std::min(sums.size(), kMostShown))) {
      text += fmt::format("\n  in {}, an allreduce of [{}, {}) on {}", call_name(sum.call), sum.range.begin,
                          sum.range.end, sum.on_exchange ? "exchange" : "compute");
    }
    return sums.size() > kMostShown ? text + fmt::format("\n  and {} more", sums.size() - kMostShown) : text;
  }
};

class NotingEvent final : public Event {
 public:
  explicit NotingEvent(Checker& checker) : checker_(checker) {}

  bool done() const override { checker_.fail("Do not ask an event whether it is done. Let a stream wait for it."); }
  double ms_since(const Event& /*earlier*/) const override { checker_.fail("These events keep no time."); }

  Progress recorded;

 private:
  Checker& checker_;
};

class NotingStream final : public Stream {
 public:
  NotingStream(Checker& checker, NotedStep& step) : checker_(checker), step_(step) {}

  const DeviceInfo& device() const override { return device_; }
  void record(Event& event) override { dynamic_cast<NotingEvent&>(event).recorded = progress; }
  void wait(const Event& event) override {
    const Progress& other = dynamic_cast<const NotingEvent&>(event).recorded;
    progress = {std::max(progress.backwards, other.backwards),
                std::max(progress.sums_on_exchange, other.sums_on_exchange)};
  }
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override { refuse("copy"); }
  void zero(void* /*to*/, std::size_t /*bytes*/) override { refuse("zero"); }
  void call(std::function<void()> /*work*/) override { refuse("call"); }
  void check() override {}
  void synchronize() override {
    checker_.fail(
        "In {} you call synchronize(). That stops the host, which then queues no more of backward. Let a stream wait "
        "for an event instead.",
        step_.call_name(std::ssize(step_.sums_awaited)));
  }

  Progress progress;

 private:
  void refuse(const char* method) {
    checker_.fail("You use a stream's {}(). This lab needs only its record() and wait().", method);
  }

  Checker& checker_;
  NotedStep& step_;
  DeviceInfo device_;
};

using StepRule = void (*)(Checker&, const NotedStep&);

void run_steps(Checker& checker, const std::vector<Index>& layer_sizes, Index bucket_size, StepRule rule) {
  NotedStep step{.bucket_size = bucket_size};
  for (const Index size : layer_sizes) {
    const Index begin = step.layers.empty() ? 0 : step.size();
    step.layers.push_back({begin, begin + size});
  }
  std::vector<float> gradients(step.size(), 1);
  NotingStream compute(checker, step);
  NotingStream exchange(checker, step);
  Index earlier_backwards = 0;

  const auto all_reduce = [&](std::span<float> slice, Stream& stream) {
    const Index call = std::ssize(step.sums_awaited);
    const Index begin = slice.empty() ? 0 : slice.data() - gradients.data();
    if (begin < 0 || slice.size() > gradients.size() || begin + std::ssize(slice) > step.size()) {
      checker.fail(
          "In {} you sum {} values that are not all within the {} gradients. Pass a slice of them, not a copy.",
          step.call_name(call), slice.size(), step.size());
    }
    const bool on_exchange = &stream == &exchange;
    step.sums.push_back({{begin, begin + std::ssize(slice)},
                         call,
                         (on_exchange ? exchange : compute).progress.backwards - earlier_backwards,
                         on_exchange,
                         on_exchange ? ++exchange.progress.sums_on_exchange : 0});
  };
  const BucketSetup setup{
      gradients, bucket_size, compute, exchange, [&] { return std::make_unique<NotingEvent>(checker); }, all_reduce};

  std::unique_ptr<Buckets> buckets;
  for (int number = 1; number <= 3; ++number) {
    checker.begin(fmt::format("step {}, with a bucket_size of {} and layers of {} gradients", number, bucket_size,
                              fmt::join(layer_sizes, ", ")));
    if (!buckets) buckets = checker.solution<entry::Buckets>()(setup);
    step.number = number;
    step.sums.clear();
    step.sums_awaited.clear();
    earlier_backwards = compute.progress.backwards;
    for (const ParameterRange& layer : step.layers) {
      ++compute.progress.backwards;
      buckets->submit(layer);
      step.sums_awaited.push_back(compute.progress.sums_on_exchange);
    }
    buckets->finish();
    step.sums_awaited.push_back(compute.progress.sums_on_exchange);
    if (std::ranges::count(gradients, 1.0F) != step.size())
      checker.fail("Your code changed a gradient itself. Only all_reduce may, and the sum needs no division.");
    rule(checker, step);
  }
}

template <StepRule Rule>
void in_every_step(Checker& checker) {
  run_steps(checker, {100, 100, 100}, 100, Rule);
  run_steps(checker, {30, 40, 50, 120, 20}, 100, Rule);
  run_steps(checker, {350, 10, 10, 260}, 100, Rule);
  run_steps(checker, {7, 9}, 100, Rule);
  run_steps(checker, {64, 1, 63, 5, 200, 3}, 64, Rule);
  run_steps(checker, {3, 1, 2}, 1, Rule);
}

void summed_once(Checker& checker, const NotedStep& step) {
  std::vector<int> times(step.size());
  for (const NotedSum& sum : step.sums) {
    for (Index i = sum.range.begin; i < sum.range.end; ++i) ++times[i];
  }
  const auto first = std::ranges::find_if(times, [](int count) { return count != 1; });
  if (first == times.end()) return;
  const auto end = std::find_if(first, times.end(), [&](int count) { return count != *first; });
  checker.fail("The gradients [{}, {}) are {}.{}{}", first - times.begin(), end - times.begin(),
               *first == 0 ? "never summed" : fmt::format("summed {} times", *first),
               step.number > 1 ? " Step 1 was right. Does finish() reset your count of what is sent?" : "",
               step.sums_text());
}

void after_backward(Checker& checker, const NotedStep& step) {
  for (const NotedSum& sum : step.sums) {
    const auto needed = std::ranges::count_if(step.layers, [&](auto layer) { return layer.begin < sum.range.end; });
    if (needed > sum.call + 1) {
      checker.fail("In {} you sum [{}, {}), but only the gradients below {} have been submitted.",
                   step.call_name(sum.call), sum.range.begin, sum.range.end, step.layers[sum.call].end);
    }
    if (needed == 0 || sum.after_backwards >= needed) continue;
    checker.fail(
        "The allreduce of [{}, {}), which you queue on exchange in {}, can start before compute has written those "
        "gradients: that work is only queued. Before the allreduce, record an event on compute, and then make exchange "
        "wait for it.",
        sum.range.begin, sum.range.end, step.call_name(sum.call));
  }
}

void before_optimizer(Checker& checker, const NotedStep& step) {
  for (const NotedSum& sum : step.sums) {
    if (sum.number <= step.sums_awaited.back()) continue;
    checker.fail(
        "After finish(), the optimizer can start on compute while the allreduce of [{}, {}) is still running on "
        "exchange. After the last allreduce, record an event on exchange, and then make compute wait for it. A wait "
        "for an event that is not yet recorded does nothing.",
        sum.range.begin, sum.range.end);
  }
}

void sent_when_full(Checker& checker, const NotedStep& step) {
  for (Index call = 0; call < std::ssize(step.layers); ++call) {
    Index unsent = step.layers[call].end;
    for (const NotedSum& sum : step.sums) unsent -= sum.call <= call ? sum.range.size() : 0;
    if (unsent < step.bucket_size) continue;
    checker.fail(
        "The sums are right, but when {} returns, {} gradients are ready and not sent. That fills a bucket, which "
        "could travel while backward goes on.{}",
        step.call_name(call), unsent, step.sums_text());
  }
}

void beside_backward(Checker& checker, const NotedStep& step) {
  for (const NotedSum& sum : step.sums) {
    if (!sum.on_exchange) {
      checker.fail(
          "The sums are right, but the allreduce of [{}, {}) is on compute. A stream does one thing at a time, so "
          "nothing can overlap it there. Queue every allreduce on exchange.",
          sum.range.begin, sum.range.end);
    }
    for (Index call = 0; call + 1 < std::ssize(step.layers); ++call) {
      if (step.sums_awaited[call] < sum.number) continue;
      checker.fail(
          "The sums are right, but in {} you make compute wait for the allreduce of [{}, {}). The next layer's "
          "backward cannot start until that ends, so nothing overlaps. Compute should wait only in finish().",
          step.call_name(call), sum.range.begin, sum.range.end);
    }
  }
}

void none_too_small(Checker& checker, const NotedStep& step) {
  for (const NotedSum& sum : step.sums) {
    if (sum.range.size() == 0) {
      checker.fail("In {} you queue an allreduce of no values. It would still pay the link's latency, so leave it out.",
                   step.call_name(sum.call));
    }
    if (sum.range.size() >= step.bucket_size || sum.range.end == step.size()) continue;
    checker.fail(
        "The sums are right, but the bucket [{}, {}) has only {} gradients. Each allreduce pays the link's latency, so "
        "only a step's last bucket may be under bucket_size.{}",
        sum.range.begin, sum.range.end, sum.range.size(), step.sums_text());
  }
}

}  // namespace

Checks bucket_checks() {
  static constexpr std::array kChecks{
      Check{"Every gradient is summed once in each step", in_every_step<summed_once>},
      Check{"No allreduce starts before its gradients exist", in_every_step<after_backward>},
      Check{"The optimizer waits for every allreduce", in_every_step<before_optimizer>},
      Check{"A bucket is sent as soon as it is full", in_every_step<sent_when_full>},
      Check{"Backward never waits for an allreduce", in_every_step<beside_backward>},
      Check{"No bucket but the last is too small", in_every_step<none_too_small>}};
  return kChecks;
}

}  // namespace lockstep::lab
