#include "engine/doctor/measure.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "comm/placement/transport_choice.hpp"
#include "comm/transport/library_version.hpp"
#include "comm/world/cores.hpp"
#include "comm/world/host.hpp"
#include "engine/bench/benchmarks.hpp"
#include "engine/doctor/json.hpp"
#include "engine/doctor/library_choices.hpp"
#include "engine/doctor/system_files.hpp"
#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep::doctor {
namespace {

std::vector<int> allowed_cpus() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    throw std::system_error(errno, std::generic_category(), "reading the CPU affinity");
  }
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

// All ranks at once, as in training. A burst is too short to be interrupted often, so the best one shows the clock.
CpuReadings measure_cpu(const World& world) {
  constexpr double kBusyMs = 400;
  constexpr double kBurstMs = 0.5;
  const int on_machine = find_core_share(world).on_machine;
  const Clock::time_point start = Clock::now();
  const double cpu_ms_before = thread_cpu_ms();
  double best_ghz = 0;
  while (ms_between(start, Clock::now()) < kBusyMs) best_ghz = std::max(best_ghz, measure_host_ghz(kBurstMs));
  const double time_on_core = (thread_cpu_ms() - cpu_ms_before) / ms_between(start, Clock::now());

  CpuReadings cpu = read_cpu_files("/", allowed_cpus(), std::max(0, sched_getcpu()));
  cpu.clock_ghz = best_ghz;
  cpu.time_on_core = std::min(time_on_core, 1.0);
  cpu.on_machine = on_machine;
  return cpu;
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length), "reading the version");
  const std::string_view all(text.data());
  return std::string(all.substr(0, all.find_first_of(",\n")));
}

// Only these names are read, since the rest of the environment may hold secrets.
void read_settings(RankReadings& rank) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  const std::string named_file = variable("NCCL_CONF_FILE");
  auto in_files = read_nccl_files("/", named_file.empty() ? variable("HOME") + "/.nccl.conf" : named_file);
  const auto those_set = [&](std::initializer_list<const char*> names) {
    std::vector<std::string> settings;
    for (const char* name : names) {
      const std::string value = std::getenv(name) != nullptr ? variable(name) : in_files[name];
      if (!value.empty() && value != "0") settings.push_back(fmt::format("{}={}", name, value));
    }
    return settings;
  };
  rank.settings = those_set({"CUDA_LAUNCH_BLOCKING", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_IB_DISABLE"});
  rank.nccl_footprint = those_set({"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_NRINGS", "NCCL_MAX_NRINGS",
                                   "NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_CGA_CLUSTER_SIZE"});
}

void read_software(RankReadings& rank, const Nvml& nvml) {
  rank.driver = nvml.driver_version();
  rank.libraries = {mpi_version()};
  if constexpr (kCudaBuilt) {
    rank.driver_cuda = driver_cuda_version();
    rank.cudnn = cudnn_version();
    rank.nccl = nccl_version_number();
    rank.libraries.push_back(nccl_version());
  }
  read_settings(rank);
}

// Each GPU is measured once, by the first rank that sees it. A machine's ranks take turns, as they share its buses.
void survey_gpus(const World& world, RankReadings& rank, const Nvml& nvml) {
  std::vector<GpuCard> cards;
  if constexpr (kCudaBuilt) {
    const int count = rank.why_no_gpu.empty() ? count_gpus().count : 0;
    world.agree([&] {
      for (int ordinal = 0; ordinal < count; ++ordinal) cards.push_back(read_gpu_card(ordinal));
    });
  }
  std::string identities;
  for (const GpuCard& card : cards) identities += rank.visible_gpus.emplace_back(card.identity) + " ";
  const std::vector<std::string> seen = world.gather(identities);
  for (std::size_t ordinal = 0; ordinal < cards.size(); ++ordinal) {
    const auto sees_it = [&](const std::string& theirs) {
      return theirs.find(cards[ordinal].identity) != std::string::npos;
    };
    if (std::none_of(seen.begin(), seen.begin() + world.rank(), sees_it)) {
      rank.gpus.push_back({.ordinal = static_cast<int>(ordinal), .card = cards[ordinal]});
    }
  }
  const std::array<double, 1> own_turn{rank.gpus.empty() ? -1.0 : world.local_rank()};
  const double last_turn = std::ranges::max(world.gather(own_turn));
  for (int turn = 0; turn <= last_turn; ++turn) {
    world.agree([&] {
      if (turn == world.local_rank()) measure_gpus(rank, nvml);
    });
  }
}

// The message grows until the rate has levelled off, or until a slow link makes it take long. The ranks agree on the
// times, and so on the sizes.
ExchangeReadings measure_exchange(Platform& platform) {
  constexpr Index kFewBytes = 64;
  constexpr double kLongEnoughMs = 40;
  const Index most_bytes = (platform.device().info().kind == DeviceKind::cuda ? 64 : 16) * kMebibyte;
  const auto time_ms = [&](Index bytes, int repeats) {
    return bench::time_exchange(platform, bytes, repeats).timing.median_us / 1e3;
  };
  ExchangeReadings exchange{.transport = platform.transport()->name(), .few_bytes_us = 1e3 * time_ms(kFewBytes, 21)};
  exchange.curve = {{kFewBytes, exchange.few_bytes_us / 1e3}};
  for (Index bytes = kMebibyte / 4;
       bytes <= most_bytes && exchange.bytes_ms < kLongEnoughMs + exchange.few_bytes_us / 100; bytes *= 4) {
    exchange.bytes = static_cast<double>(bytes);
    exchange.bytes_ms = time_ms(bytes, 5);
    exchange.curve.emplace_back(exchange.bytes, exchange.bytes_ms);
  }
  exchange.link = fit_link(exchange.few_bytes_us / 1e3, exchange.bytes, exchange.bytes_ms, platform.world().size());
  return exchange;
}

void measure_other_transports(const World& world, PlatformOptions options, DeviceKind device, Readings& readings) {
  options.placement.device = device;
  for (const CommKind kind : transports_for(device, world.on_one_machine())) {
    if (readings.exchange && readings.exchange->transport == name_of(kind)) continue;
    world.announce(fmt::format("the timing of {} {}", setting::kComm, name_of(kind)));
    options.placement.comm = kind;
    try {
      Platform platform(world, options);
      world.or_abort([&] { readings.other_transports.push_back(measure_exchange(platform)); });
    } catch (const SharedFailure& failure) {
      readings.failed_transports.push_back({name_of(kind), failure.what(), failure.exit_status() == kExitBadInput});
    }
  }
}

}  // namespace

Readings take_readings(const World& world, const PlatformOptions& options) {
  // The CPU comes first, since connecting through NCCL undoes the launcher's binding.
  RankReadings own{.host = host_name(), .cpu = measure_cpu(world)};
  const Nvml nvml;
  const bool cpu_only = options.placement.device == DeviceKind::cpu;
  own.why_no_gpu = cpu_only ? fmt::format("{} cpu was given", setting::kDevice) : count_gpus().why_none;
  own.cards_on_bus = cpu_only ? 0 : count_nvidia_cards("/");
  own.rdma_ports = read_rdma_ports("/");
  const NcclLog nccl_log;
  read_software(own, nvml);
  survey_gpus(world, own, nvml);

  std::array<double, 1> all_have_gpus{own.why_no_gpu.empty() ? 1.0 : 0.0};
  world.minimum(all_have_gpus);
  const DeviceKind kind = all_have_gpus[0] > 0 ? DeviceKind::cuda : DeviceKind::cpu;
  const bool tries_all = world.size() > 1 && !options.placement.comm && options.placement.device.value_or(kind) == kind;
  Readings readings;
  try {
    Platform platform(world, options);
    const DeviceInfo& device = platform.device().info();
    if (device.kind == DeviceKind::cuda) own.own_gpu = device.identity;
    own.libraries.push_back(device.libraries);
    readings.gpu_parts = platform.sharing().parts;
    if (world.size() > 1) world.or_abort([&] { readings.exchange = measure_exchange(platform); });
  } catch (const SharedFailure& failure) {
    // Where there is a choice, a transport that cannot serve leaves the others to be measured.
    if (failure.exit_status() == kExitBadInput && !tries_all) throw;
    readings.exchange_failure = failure.what();  // a GPU that is full or broken is what the doctor is there to report
  }
  if (tries_all) measure_other_transports(world, options, kind, readings);
  own.nccl_network = nccl_log.network();
  for (const std::string& bytes : world.gather(encode(own))) readings.ranks.push_back(decode(bytes));
  return readings;
}

}  // namespace lockstep::doctor
