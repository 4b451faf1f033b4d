#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/doctor/judge.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/probe/compatibility.hpp"

namespace lockstep::doctor {
namespace {

std::string describe_link(std::optional<int> generation, std::optional<int> width) {
  return fmt::format("PCIe {} x{}", generation ? std::to_string(*generation) : "?",
                     width ? std::to_string(*width) : "?");
}

// A virtual machine makes its link up, and some GPUs have a faster path to the host than PCIe.
bool outruns_its_link(const GpuReadings& gpu) {
  const Reading rate = practical_rate(gpu.link);
  return rate && gpu.pinned.to_gpu > 1.5 * *rate;
}

Check check_link(const GpuReadings& gpu) {
  const PcieLink& link = gpu.link;
  const std::optional<int> best = std::max(link.card_generation, link.slot_generation);
  Check check{.name = "link under load",
              .normal = best || link.card_width ? describe_link(best, link.card_width) : kUnknown};
  if (!link.generation && !link.width) return check;
  check.measured = describe_link(link.generation, link.width);
  if (outruns_its_link(gpu)) {
    check.remedy = "Copies are faster than that link allows, so it is not the real path.";
    return check;
  }
  if (link.width && link.width < link.card_width) {
    return check.expect(false, Status::problem,
                        fmt::format("The card can use {} PCIe lanes and its slot gives it {}, which slows copies and "
                                    "the exchange alike. Move it to a slot wired for more (see the board's manual), "
                                    "take out a riser, or free lanes that an M.2 drive shares.",
                                    *link.card_width, *link.width));
  }
  if (link.generation && link.generation < link.slot_generation) {
    return check.expect(false, Status::problem,
                        "Card and slot can go faster. Set the slot's generation to auto in the firmware, reseat the "
                        "card, and take out any riser.");
  }
  if (!link.generation || !link.width || !best || !link.card_width) return check;
  return check.expect(link.generation >= best, Status::note,
                      "The board is older than the card. Each generation doubles the rate of copies.");
}

Check check_copies(const char* name, const CopyRates& rates, const std::string& normal, Reading least,
                   const char* remedy) {
  Check check{.name = name, .normal = normal};
  if (!rates.to_gpu || !rates.to_host) return check;
  check.measured = fmt::format("{:.1f} GB/s in, {:.1f} out", *rates.to_gpu, *rates.to_host);
  return least ? check.expect(std::min(*rates.to_gpu, *rates.to_host) >= *least, Status::problem, remedy) : check;
}

Check check_latency(const char* name, Reading us, const char* normal, double most_us) {
  Check check{.name = name, .normal = normal};
  if (!us) return check;
  check.measured = fmt::format("{:.1f} us", *us);
  return check.expect(*us <= most_us, Status::problem,
                      "Short kernels will leave the GPU idle. Look at the CPU's lines below, and for a profiler, "
                      "CUDA_LAUNCH_BLOCKING or another program on this GPU. WSL adds to it too.");
}

Check check_throttling(const GpuReadings& gpu) {
  const GpuCondition& worst = gpu.condition.slowed > gpu.under_load.slowed ? gpu.condition : gpu.under_load;
  Check check{.name = "throttling", .normal = "none, under load too"};
  if (!worst.slowed) return check;
  check.measured = fmt::format("{}{}", *worst.slowed ? "slowed down" : "none",
                               worst.celsius ? fmt::format(", at {} C", *worst.celsius) : "");
  return check.expect(!*worst.slowed, Status::problem,
                      "Heat or the power supply holds its clock down. Check the airflow and the power cables.");
}

// A card of low power settles at about half its top clock by design.
Check check_clock_under_load(const GpuCondition& loaded) {
  Check check{.name = "clock under load"};
  if (!loaded.clock_mhz || !loaded.top_clock_mhz) return check;
  check.measured = fmt::format("{} MHz", *loaded.clock_mhz);
  check.normal = fmt::format("{} to {} MHz", *loaded.top_clock_mhz * 6 / 10, *loaded.top_clock_mhz);
  const bool capped = loaded.limit_watts && loaded.limit_watts < loaded.default_limit_watts;
  return check.expect(
      *loaded.clock_mhz >= 0.6 * *loaded.top_clock_mhz,
      *loaded.clock_mhz < 0.3 * *loaded.top_clock_mhz && loaded.slowed != true ? Status::problem : Status::note,
      capped ? fmt::format("Its power limit has been lowered from {} to {} W. Root can raise it with nvidia-smi.",
                           loaded.default_limit_watts.value_or(0), *loaded.limit_watts)
             : "Its power limit, heat or a locked clock holds it back. `nvidia-smi -q -d PERFORMANCE` says which.");
}

std::vector<Check> check_condition(const GpuReadings& gpu) {
  const GpuCondition& now = gpu.condition;
  Check others{.name = "other users", .normal = "idle, and nearly empty"};
  if (now.busy_percent && now.used_gib) {
    others.measured = fmt::format("{}% busy, {:.1f} GiB taken", *now.busy_percent, *now.used_gib);
    others.expect(*now.busy_percent <= 20 && *now.used_gib <= 1 + 0.1 * gpu.card.memory_gib,
                  *now.busy_percent > 20 ? Status::problem : Status::note,
                  "Another program is on this GPU; nvidia-smi names it. Choose a free one with CUDA_VISIBLE_DEVICES.");
  }
  std::vector checks{others, check_throttling(gpu), check_clock_under_load(gpu.under_load)};
  if (now.exclusive == true) {
    checks.push_back(Check{.name = "compute mode", .measured = "exclusive process", .normal = "default"}.expect(
        false, Status::note, "It takes one process at a time, so ranks can share it only through `lockstep split`."));
  }
  return checks;
}

// These are shown only when they fail.
std::vector<Check> check_libraries(const RankReadings& rank, const GpuCard& card) {
  std::vector<Check> checks;
  const auto add = [&](const char* name, int version, decltype(&why_nccl_cannot_serve) why_not) {
    const std::string reason = version > 0 ? why_not(version, card.name, card.compute_capability) : "";
    if (reason.empty()) return;
    checks.push_back(
        Check{.name = name, .measured = library_version_text(version), .normal = "one that serves it"}.expect(
            false, Status::problem, reason + "."));
  };
  add("cuDNN", rank.cudnn, why_cudnn_cannot_serve);
  add("NCCL", rank.nccl, why_nccl_cannot_serve);
  return checks;
}

std::vector<Check> check_gpu(const RankReadings& rank, const GpuReadings& gpu) {
  std::vector checks = check_condition(gpu);
  std::ranges::copy(check_libraries(rank, gpu.card), std::back_inserter(checks));
  if (!gpu.failure.empty()) {
    checks.push_back(Check{.name = "usable", .measured = "no", .normal = "yes"}.expect(
        false, Status::problem, gpu.failure + ". See nvidia-smi, or leave this GPU out with CUDA_VISIBLE_DEVICES."));
  }
  checks.push_back(check_link(gpu));
  const Reading rate = outruns_its_link(gpu) ? std::nullopt : practical_rate(gpu.link);
  checks.push_back(
      check_copies("pinned copies", gpu.pinned,
                   rate ? fmt::format("about {:.3g} GB/s on that link", *rate) : "12 GB/s on PCIe 3 x16, 50 on 5 x16",
                   rate ? 0.55 * *rate : 6,
                   "Copies are slower than the link allows. Run the rank on the CPU socket that is nearest to the GPU "
                   "(`nvidia-smi topo -m`, numactl), and look for other traffic on its PCIe switch."));
  checks.push_back(check_copies(
      "pageable copies", gpu.pageable, "4 to 25 GB/s, and under pinned",
      std::min(2.0, 0.3 * gpu.pinned.to_gpu.value_or(0)),
      "The host's memory or CPU is slow. Lockstep copies from pinned memory, so only other programs suffer."));
  checks.push_back(check_latency("launch", gpu.launch_us, "2 to 6 us", 12));
  checks.push_back(check_latency("launch and wait", gpu.round_trip_us, "5 to 20 us", 40));
  return checks;
}

Check check_peers(const RankReadings& rank, const PeerReadings& peers) {
  const auto gpu = [&](int ordinal) -> const GpuReadings& {
    return *std::ranges::find(rank.gpus, ordinal, &GpuReadings::ordinal);
  };
  const GpuReadings& from = gpu(peers.from);
  const GpuReadings& to = gpu(peers.to);
  const Reading rate = std::min(practical_rate(from.link), practical_rate(to.link));
  const bool nvlink = from.condition.nvlinks > 0 && to.condition.nvlinks > 0;
  Check check{.topic = "Between the GPUs of " + rank.host,
              .name = fmt::format("GPU {} to {}", peers.from, peers.to),
              .normal = "direct"};
  if (rate) check.normal += fmt::format(", about {:.3g} GB/s on PCIe", *rate);
  if (nvlink) check.normal += "; 40 or more on NVLink";
  if (!peers.direct) return check;
  check.measured = fmt::format("{}, {}", *peers.direct ? "direct" : "through the host",
                               peers.gb_per_s ? fmt::format("{:.1f} GB/s", *peers.gb_per_s) : "rate unknown");
  if (!*peers.direct) {
    const auto consumer = [](const GpuReadings& each) { return each.card.name.find("GeForce") != std::string::npos; };
    const bool by_design = consumer(from) || consumer(to) || from.card.name != to.card.name;
    return check.expect(
        false, by_design ? Status::note : Status::problem,
        by_design ? fmt::format(
                        "Peer-to-peer is off, as is usual for recent GeForce cards and for unlike cards. "
                        "Gradients go through the host's memory, and so cross PCIe twice; {} bf16 halves their bytes.",
                        setting::kGradPrecision)
                  : "Peer-to-peer is off, so gradients go through the host's memory, and cross PCIe twice. Put both "
                    "cards under one CPU socket (`nvidia-smi topo -m`); in a virtual machine, the host must allow it.");
  }
  if (!peers.gb_per_s) return check;
  return check.expect(
      *peers.gb_per_s >= 0.4 * rate.value_or(3), Status::problem,
      "Direct copies are slower than the link allows. PCIe's access control (ACS) or the IOMMU may be routing them "
      "through the CPU (`lspci -vvv | grep ACSCtl`), or the cards are under different sockets.");
}

}  // namespace

// This is four fifths of the link's nominal rate, as in a modelled link.
Reading practical_rate(const PcieLink& link) {
  if (!link.generation || !link.width) return std::nullopt;
  return 0.8 * *link.width * std::pow(2, *link.generation - 3);
}

std::vector<Check> judge_gpus(const Readings& readings, int rank) {
  const RankReadings& own = readings.ranks[rank];
  std::vector<Check> checks;
  if (!own.why_no_gpu.empty()) {
    Check none{.topic = "GPUs of " + own.host,
               .name = "GPUs",
               .measured = "none: " + own.why_no_gpu,
               .normal = own.cards_on_bus > 0 ? counted(own.cards_on_bus, "NVIDIA card") + " on the bus" : "",
               .ranks = {rank}};
    checks.push_back(none.expect(
        false, own.cards_on_bus > 0 ? Status::problem : Status::note,
        own.cards_on_bus > 0
            ? fmt::format("Training will use the CPU. Check the driver with nvidia-smi, CUDA_VISIBLE_DEVICES, a "
                          "container's {}, and that Lockstep was built with CUDA.",
                          setting::kGpus)
            : "Training will use the CPU."));
  }
  for (const GpuReadings& gpu : own.gpus) {
    for (Check& check : check_gpu(own, gpu)) {
      check.topic = fmt::format("GPU {} of {}: {}, sm_{}, {:.0f} GiB, at {}{}", gpu.ordinal, own.host, gpu.card.name,
                                gpu.card.compute_capability, gpu.card.memory_gib, gpu.card.pci_address,
                                gpu.condition.nvlinks > 0 ? ", " + counted(gpu.condition.nvlinks, "NVLink") : "");
      checks.push_back(check);
    }
  }
  for (const PeerReadings& peers : own.peers) checks.push_back(check_peers(own, peers));
  return checks;
}

}  // namespace lockstep::doctor
