#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "comm/placement/hidden_gpus.hpp"
#include "engine/doctor/judge.hpp"
#include "engine/io/plural.hpp"

namespace lockstep::doctor {
namespace {

// What the path between these ranks should give.
struct Expectation {
  std::string rate;
  double least_gb_per_s = 0;
  std::string remedy;
  std::string latency;
  double most_hop_us = 0;
};

std::vector<const GpuReadings*> gpus_in_use(const Readings& readings) {
  std::vector<const GpuReadings*> used;
  for (const RankReadings& rank : readings.ranks) {
    for (const GpuReadings& gpu : rank.gpus) {
      if (std::ranges::count(readings.ranks, gpu.card.identity, &RankReadings::own_gpu) > 0) used.push_back(&gpu);
    }
  }
  return used;
}

Expectation over_network(const Link& fitted) {
  std::vector<Link> networks = named_links();
  std::erase_if(networks, [](const Link& link) { return !link.between_nodes; });
  const Link nearest = std::ranges::min(
      networks, {}, [&](const Link& link) { return std::abs(std::log(link.gb_per_s / fitted.gb_per_s)); });
  return {fmt::format("your network's; {} gives {:g} GB/s", nearest.name, nearest.gb_per_s), 0.5,
          fmt::format("Over so slow a link, few models finish their exchange during backward. If there is a faster "
                      "network, name it in NCCL_SOCKET_IFNAME and in mpirun's `{} btl_tcp_if_include`. `lockstep "
                      "forecast` tells whether a second machine pays.",
                      setting::kMca),
          "5 to 100 us a hop", 500};
}

Expectation between_gpus(const std::vector<const GpuReadings*>& gpus, const std::string& transport) {
  Reading slowest = practical_rate(gpus.front()->link);
  int nvlinks = gpus.front()->condition.nvlinks;
  for (const GpuReadings* gpu : gpus) {
    slowest = std::min(slowest, practical_rate(gpu->link));
    nvlinks = std::min(nvlinks, gpu->condition.nvlinks);
  }
  Expectation expected{
      slowest ? fmt::format("{:.3g} to {:.3g} GB/s on the slowest slot", 0.4 * *slowest, *slowest) : "5 GB/s or more",
      0.25 * slowest.value_or(6),
      transport == "nccl"
          ? fmt::format("NCCL has not found the fast path. NCCL_DEBUG=INFO shows the one it took; a container "
                        "needs {}=host or a larger {}.",
                        setting::kIpc, setting::kShmSize)
          : fmt::format("Try {} nccl, which is the default between GPUs.", setting::kComm),
      "2 to 20 us a hop", 100};
  // Bridges, and older boards, join only some pairs. Twelve links or more a GPU, on a board of several, join all.
  const auto named = [&](const char* part) { return strcasestr(gpus.front()->card.name.c_str(), part) != nullptr; };
  if (nvlinks >= 12 && !named("PCIe") && !named("NVL")) {
    expected.rate = fmt::format("up to {} GB/s on NVLink", 20 * nvlinks);
    expected.least_gb_per_s = 4.0 * nvlinks;
  }
  return expected;
}

bool spans_machines(const Readings& readings) {
  return std::ranges::count(readings.ranks, readings.ranks.front().host, &RankReadings::host) <
         std::ssize(readings.ranks);
}

// NCCL takes sockets without a word when it cannot use an adapter.
Check check_network(const RankReadings& rank) {
  Check check{.name = "NCCL's network", .normal = "sockets, with no RDMA adapter"};
  if (!rank.rdma_ports.empty()) {
    const RdmaPort& port = *std::ranges::max_element(rank.rdma_ports, {}, &RdmaPort::gigabits);
    check.normal = fmt::format("RDMA: {} is {} at {:g} Gb/s", port.name, port.link_layer, port.gigabits);
  }
  if (rank.nccl_network.empty()) return check;
  check.measured = rank.nccl_network;
  return check.expect(rank.nccl_network != "Socket" || rank.rdma_ports.empty(), Status::problem,
                      "NCCL has fallen back to sockets. It needs libibverbs and the adapter's provider, and in a "
                      "container /dev/infiniband. Check NCCL_IB_DISABLE, NCCL_IB_HCA and NCCL_NET too.");
}

std::vector<Check> check_paths(const Readings& readings) {
  std::vector<Check> checks;
  std::vector<GpuSight> sights;
  for (const RankReadings& rank : readings.ranks) {
    if (spans_machines(readings) && !rank.own_gpu.empty()) {
      checks.push_back(check_network(rank));
      checks.back().ranks = {static_cast<int>(sights.size())};
    }
    sights.push_back({rank.host, rank.own_gpu, rank.visible_gpus});
  }
  if (const std::string hidden = hidden_gpus_note(sights); !hidden.empty()) {
    checks.push_back(
        Check{.name = "visible GPUs", .measured = "some are hidden", .normal = "all of the machine's ranks'"}.expect(
            false, Status::note, hidden));
  }
  return checks;
}

Expectation expectation_for(const Readings& readings, const std::vector<const GpuReadings*>& gpus) {
  if (spans_machines(readings)) return over_network(readings.exchange->link);
  if (gpus.size() == readings.ranks.size()) return between_gpus(gpus, readings.exchange->transport);
  // The exchange of ranks on one GPU says little about the machine.
  if (!gpus.empty()) return {"whatever a shared GPU gives", 0, "", "any, on a shared GPU", HUGE_VAL};
  return {"0.5 to 10 GB/s in shared memory", 0.25,
          fmt::format("Ranks may share a core, or MPI may be using sockets: drop any `{} btl` that leaves out vader, "
                      "which is Open MPI's shared memory.",
                      setting::kMca),
          "2 to 100 us a hop", 500};
}

std::string describe_rate(const ExchangeReadings& exchange) {
  return fmt::format("{:.3g} GB/s: {:g} MiB in {:.3g} ms", exchange.link.gb_per_s, exchange.bytes / kMebibyte,
                     exchange.bytes_ms);
}

}  // namespace

std::vector<Check> judge_other_transports(const Readings& readings) {
  constexpr double kClearlyFaster = 1.25;
  std::vector<Check> checks;
  for (const ExchangeReadings& other : readings.other_transports) {
    const double gain = readings.exchange ? other.link.gb_per_s / readings.exchange->link.gb_per_s : 0;
    checks.push_back(
        Check{.name = other.transport,
              .measured = fmt::format("{}; {} {}", describe_rate(other), setting::kLink, other.link.name)}
            .expect(gain < kClearlyFaster, Status::note,
                    fmt::format("It is {:.1f} times as fast here. Try {} {}.", gain, setting::kComm, other.transport)));
  }
  for (const auto& [transport, reason, unavailable] : readings.failed_transports) {
    checks.push_back(Check{.name = transport, .measured = unavailable ? "unavailable" : "failed"}.expect(
        false, unavailable ? Status::note : Status::problem, reason + "."));
  }
  for (Check& check : checks) check.topic = "Allreduce through the other transports";
  return checks;
}

std::vector<Check> judge_exchange(const Readings& readings) {
  const std::string topic = readings.exchange ? fmt::format("Allreduce on {} ranks, through {}", readings.ranks.size(),
                                                            readings.exchange->transport)
                                              : "Allreduce";
  if (!readings.exchange_failure.empty()) {
    return {Check{.topic = topic, .name = "start-up", .measured = "failed", .normal = "succeeds"}.expect(
        false, Status::problem, "Training would fail too: " + readings.exchange_failure)};
  }
  if (!readings.exchange) {
    const std::size_t gpus = readings.ranks.empty() ? 0 : readings.ranks.front().gpus.size();
    return {{.topic = topic,
             .name = "rate and latency",
             .remedy = fmt::format("Measuring these needs several ranks: `mpirun -np {} lockstep doctor`.",
                                   std::max<std::size_t>(gpus, 2))}};
  }

  const ExchangeReadings& exchange = *readings.exchange;
  const std::vector<const GpuReadings*> gpus = gpus_in_use(readings);
  const Expectation expected = expectation_for(readings, gpus);
  const bool shared = !gpus.empty() && gpus.size() < readings.ranks.size();
  std::vector<Check> checks;
  if (!gpus.empty()) {
    checks.push_back(
        Check{.name = "placement",
              .measured = fmt::format("{} ranks on {}{}", readings.ranks.size(), readings.gpu_parts ? "parts of " : "",
                                      counted(gpus.size(), "GPU")),
              .normal = "a GPU for each rank"}
            .expect(!shared, readings.gpu_parts ? Status::note : Status::problem,
                    readings.gpu_parts
                        ? "The parts compute at the same time, but these times say nothing of a link between GPUs."
                        : "Ranks take turns on a GPU. Start one rank for each, and check CUDA_VISIBLE_DEVICES."));
  }
  checks.push_back(Check{.name = "rate", .measured = describe_rate(exchange), .normal = expected.rate}.expect(
      exchange.link.gb_per_s >= expected.least_gb_per_s, Status::problem, expected.remedy));
  checks.push_back(
      Check{
          .name = "latency",
          .measured = fmt::format("{:.1f} us a hop, {:.1f} us in all", exchange.link.latency_us, exchange.few_bytes_us),
          .normal = expected.latency}
          .expect(exchange.link.latency_us <= expected.most_hop_us, Status::problem,
                  fmt::format("Latency is the time of the smallest message, and a hop is its way from one rank to the "
                              "next. Every bucket pays it. A rank that waits for a core or a GPU is the usual cause; "
                              "failing that, a larger {} pays it less often.",
                              setting::kBucketMib)));
  checks.push_back({.name = "to rehearse it",
                    .measured = fmt::format("{} {}", setting::kLink, exchange.link.name),
                    .status = Status::normal});
  std::ranges::copy(check_paths(readings), std::back_inserter(checks));
  for (Check& check : checks) check.topic = topic;
  return checks;
}

}  // namespace lockstep::doctor
