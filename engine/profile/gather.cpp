#include "engine/profile/gather.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "comm/world/cores.hpp"
#include "comm/world/host.hpp"

namespace lockstep {

// How measurements travel between ranks. They are never stored in this form.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimelineEvent, rank, track, step, start_ms, ms, part, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Account, step_ms, parts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerProfile, name, elements, forward_ms, backward_ms, lead_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkProfile, samples, tokens, longest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoaderProfile, prefetched, drawn_on_host, fill_ms, fill_cpu_ms, copy_call_ms,
                                   copied_bytes, padding_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostProfile, queue_ms, paced_ms, on_core_ms, other_threads_ms, off_core_ms,
                                   driver_calls, allocations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MachineProfile, host, device, gpu_identity, cpu, host_ghz, threads, cores,
                                   machine_cores, machine_ranks, sharers, shared_cores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelProfile, name, phase, launches, ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReplayProfile, own_ms, fair_ms, larger_ms, larger_by, own_tokens, backward_share,
                                   optimizer_ms, faster_kernel_ms, kernels, why_no_kernels, by_cupti)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankProfile, account, when_last, last_share, hidden_exchange_ms,
                                   exchange_arithmetic_ms, first_bucket_lead_ms, buckets_held_back, layers, work,
                                   loader, host, machine, replay)

namespace {

// The best of several, as an interruption spoils a reading.
double usual_host_ghz() {
  constexpr double kReadingMs = 2;
  std::array<double, 3> readings{};
  for (double& ghz : readings) ghz = measure_host_ghz(kReadingMs);
  return std::ranges::max(readings);
}

MachineProfile measure_machine(const Platform& platform) {
  const DeviceInfo& device = platform.device().info();
  const CoreShare cores = find_core_share(platform.world());
  return {.host = host_name(),
          .device = device.name,
          // A part of a GPU is a device of its own.
          .gpu_identity = device.identity + (platform.sharing().parts ? std::to_string(platform.world().rank()) : ""),
          .cpu = open_cpu_device(1)->info().name,
          .host_ghz = usual_host_ghz(),
          .threads = device.kind == DeviceKind::cpu ? device.multiprocessors : 1,
          .cores = cores.allowed,
          .machine_cores = cores.on_machine,
          .machine_ranks = static_cast<int>(platform.world().neighbours().size()),
          .sharers = cores.sharers,
          .shared_cores = cores.shared_cores};
}

// Ranks that share a GPU take turns, so that each is timed alone.
void replay_undisturbed(Platform& platform, ReplaySetup setup, OwnProfile& own) {
  const World& world = platform.world();
  const bool shared = platform.sharing().take_turns();
  setup.devices = shared ? platform.sharing().gpus : 0;
  for (int turn = 0; turn < (shared ? world.size() : 1); ++turn) {
    if (!shared || turn == world.rank()) replay_steps(platform, setup, own);
    world.barrier();
  }
}

void divide_by_phase_and_layer(OwnProfile& own, const PhaseShares& shares) {
  RankProfile& rank = own.run.ranks.front();
  for (const auto& [key, total] : own.spans) {
    const auto [activity, layer] = key;
    if (activity == Activity::whole_steps) {
      for (const auto& [account, weight] :
           {std::pair{&rank.account, 1.0}, std::pair{&rank.when_last, rank.last_share}}) {
        const double ms = std::min(weight * total.ms, (*account)[Part::forward]);
        (*account)[Part::forward] -= ms * (1 - shares.forward);
        (*account)[Part::input] += ms * shares.input;
        (*account)[Part::backward] += ms * shares.backward;
        (*account)[Part::optimizer] += ms * shares.optimizer;
      }
    } else if (layer >= 0 && layer < std::ssize(rank.layers)) {
      if (activity == Activity::forward) rank.layers[layer].forward_ms = total.ms;
      if (activity == Activity::backward) rank.layers[layer].backward_ms = total.ms;
    }
  }
}

// A rank leaves an allreduce once its own bytes are in a buffer, so on a slow link the least time of any rank is too
// short. But a link that was never idle was busy from the sending of the first bucket until the last rank's wait ended.
void count_bytes_in_flight(RunProfile& run) {
  if (run.ranks.size() == 1 || run.buckets.empty() || run.transfer_ms() <= 0) return;
  const RankProfile& last = *std::ranges::max_element(run.ranks, {}, &RankProfile::last_share);
  const double lead_ms = std::max(0.0, last.first_bucket_lead_ms);
  if (run.transfer_ms() - run.buckets.back().transfer_ms < lead_ms) return;
  const double scale =
      std::max(1.0, (lead_ms + last.account[Part::exchange] - run.small_exchange_ms) / run.transfer_ms());
  for (BucketProfile& bucket : run.buckets) bucket.transfer_ms *= scale;
  for (RankProfile& rank : run.ranks)
    rank.hidden_exchange_ms = std::max(0.0, run.transfer_ms() - rank.account[Part::exchange]);
}

}  // namespace

void gather_measurements(Platform& platform, Profiler& profiler, std::unique_ptr<Stepper> stepper, ReplaySetup replay,
                         RunRecord& record) {
  OwnProfile own = profiler.finish(stepper->exchange().bucket_bytes, replay.plan.options.gradient_type);
  const PhaseShares shares = own.run.timed_steps > 0 ? stepper->phase_shares() : PhaseShares{};
  stepper.reset();
  own.run.ranks.front().machine = measure_machine(platform);
  replay_undisturbed(platform, std::move(replay), own);
  divide_by_phase_and_layer(own, shares);

  const std::vector<std::uint8_t> packed = nlohmann::json::to_msgpack({own.run.ranks.front(), profiler.events()});
  const std::vector<std::string> all = platform.world().gather(std::string(packed.begin(), packed.end()));
  if (!platform.world().is_root()) return;
  record.profile = std::move(own.run);
  record.profile.ranks.clear();
  for (const std::string& bytes : all) {
    const nlohmann::json rank = nlohmann::json::from_msgpack(bytes);
    rank.at(0).get_to(record.profile.ranks.emplace_back());
    for (const nlohmann::json& event : rank.at(1)) event.get_to(record.timeline.events.emplace_back());
  }
  count_bytes_in_flight(record.profile);
  for (RankProfile& rank : record.profile.ranks) rank.contention_ms = contention_ms(rank, record.profile.device);
}

}  // namespace lockstep
