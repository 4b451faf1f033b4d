#include "comm/placement/placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "comm/placement/hidden_gpus.hpp"
#include "comm/placement/transport_choice.hpp"
#include "comm/placement/unlike_gpus.hpp"
#include "comm/world/cores.hpp"
#include "comm/world/lone_tasks.hpp"
#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

// The reason is empty if every rank has a GPU.
std::string why_no_gpus(const World& world, const GpuCensus& gpus) {
  const std::vector<std::string> reasons = world.gather(gpus.why_none);
  const auto lacking = std::ranges::find_if(reasons, [](const std::string& reason) { return !reason.empty(); });
  if (lacking == reasons.end()) return "";
  if (std::ranges::count(reasons, *lacking) == world.size()) return *lacking;
  return fmt::format("on rank {}, {}", lacking - reasons.begin(), *lacking);
}

Footprint footprint_on_all(const Placement& placement, const PlacementOptions& options) {
  return nccl_footprint(common_limits(placement.devices), options.sends_little);
}

void connect_ranks(const World& world, const PlacementOptions& options, Placement& placement) {
  const bool gpu_shared = placement.sharing.gpus < placement.sharing.ranks;
  Device& device = *placement.device;
  const auto make = [&](CommKind kind) {
    if constexpr (kCudaBuilt) {
      if (kind == CommKind::nccl)
        return make_nccl_transport(world, device.info(), footprint_on_all(placement, options), gpu_shared);
    }
    return kind == CommKind::mpi ? make_mpi_transport(world, device, options.timeout_seconds)
                                 : make_shared_memory_transport(kind, world, device, placement.sharing.take_turns(),
                                                                options.timeout_seconds);
  };
  const CommKind usual = device.info().kind == DeviceKind::cpu ? CommKind::mpi : CommKind::nccl;
  std::vector<CommKind> candidates{options.comm.value_or(usual)};
  if (gpu_shared && !options.comm) candidates.insert(candidates.begin(), CommKind::ipc);
  placement.transport =
      first_working_transport(world, device, options.timeout_seconds, candidates, make, placement.notes);
}

Placement place_on_cpus(const World& world, const PlacementOptions& options) {
  if (options.comm == CommKind::nccl || options.comm == CommKind::ipc) {
    throw SharedFailure(fmt::format("{0} {1} needs GPUs; use {0} mpi", setting::kComm, name_of(*options.comm)),
                        kExitBadInput);
  }
  const CoreShare cores = find_core_share(world);
  Placement placement{.device = open_cpu_device(options.threads.value_or(cores.threads)),
                      .device_opened = Clock::now()};
  placement.devices.assign(world.size(), placement.device->info());
  if (world.size() > 1) connect_ranks(world, options, placement);
  return placement;
}

std::vector<DeviceInfo> gather_gpus(const World& world, const DeviceInfo& own) {
  const std::array own_limits{static_cast<double>(own.compute_capability), static_cast<double>(own.multiprocessors),
                              static_cast<double>(own.shared_memory_per_block)};
  const std::vector<double> limits = world.gather(own_limits);
  std::vector<DeviceInfo> gpus;
  for (const std::string& name : world.gather(own.name)) {
    const double* its = &limits[gpus.size() * own_limits.size()];
    gpus.push_back({.kind = DeviceKind::cuda,
                    .name = name,
                    .compute_capability = static_cast<int>(its[0]),
                    .multiprocessors = static_cast<int>(its[1]),
                    .shared_memory_per_block = static_cast<std::size_t>(its[2])});
  }
  return gpus;
}

std::unique_ptr<Device> open_own_gpu(const World& world, int visible_gpus) {
  return open_cuda_device(world.local_rank() % visible_gpus);
}

Placement place_on_gpus(const World& world, const PlacementOptions& options, int visible_gpus) {
  Placement placement;
  world.agree([&] { placement.device = open_own_gpu(world, visible_gpus); });
  placement.device_opened = Clock::now();
  placement.devices = gather_gpus(world, placement.device->info());
  if (std::string note = unlike_gpus_note(placement.devices); !note.empty()) placement.notes.push_back(std::move(note));
  if (std::string note = hidden_gpus_note(world, placement.device->info()); !note.empty())
    placement.notes.push_back(std::move(note));

  placement.sharing = find_gpu_sharing(world, placement.device->info());
  if (world.size() > 1) connect_ranks(world, options, placement);
  if (std::string note = placement.sharing.note(placement.device->info()); !note.empty())
    placement.notes.push_back(std::move(note));
  return placement;
}

Placement place_real_ranks(const World& world, const PlacementOptions& options) {
  if (options.device == DeviceKind::cpu) return place_on_cpus(world, options);

  const GpuCensus gpus = count_gpus();
  const std::string lacking = why_no_gpus(world, gpus);
  if (lacking.empty()) return place_on_gpus(world, options, gpus.count);
  if (options.device == DeviceKind::cuda) {
    throw SharedFailure(fmt::format("{0} cuda: {1}; use {0} cpu", setting::kDevice, lacking), kExitBadInput);
  }
  Placement placement = place_on_cpus(world, options);
  placement.notes.insert(placement.notes.begin(), fmt::format("Running on the CPU: {}.", lacking));
  return placement;
}

}  // namespace

Placement place_ranks(const World& world, const PlacementOptions& options) {
  if (options.rehearsal && world.size() > 1) {
    throw SharedFailure(fmt::format("{} plays several ranks in one process; run it without mpirun", setting::kRehearse),
                        kExitBadInput);
  }
  std::string lone_tasks;
  world.agree([&] { lone_tasks = check_for_lone_tasks(); });
  Placement placement = place_real_ranks(world, options);
  if (!lone_tasks.empty()) placement.notes.push_back(lone_tasks);
  if (!options.rehearsal) return placement;
  // It takes the part of a GPU that the real transport would, and so the same kernels are chosen too.
  const bool as_nccl =
      placement.device->info().kind == DeviceKind::cuda && options.comm.value_or(CommKind::nccl) == CommKind::nccl;
  placement.transport =
      make_modelled_transport(*options.rehearsal, as_nccl ? footprint_on_all(placement, options) : Footprint{});
  return placement;
}

std::future<void> start_opening_gpu(const World& world, const PlacementOptions& options) {
  if (!kCudaBuilt || options.device == DeviceKind::cpu) return {};
  return std::async(std::launch::async, [&world] {
    if (const int visible = count_gpus().count; visible > 0) open_own_gpu(world, visible);  // the context outlives it
  });
}

}  // namespace lockstep
