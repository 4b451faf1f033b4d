#include "kernels/runtime/probe/nvml.hpp"

#include <array>

namespace lockstep {

// Every function of NVML returns a status, which is 0 for success.
template <class... Arguments>
bool Nvml::call(const char* function, Arguments... arguments) const {
  void* address = library_ ? dlsym(library_.get(), function) : nullptr;
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

// For those whose last argument receives an unsigned int.
template <class... Arguments>
std::optional<int> Nvml::query(const char* function, Arguments... arguments) const {
  unsigned value = 0;
  return call(function, arguments..., &value) ? std::optional(static_cast<int>(value)) : std::nullopt;
}

Nvml::Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE)) {
  if (!call("nvmlInit_v2")) library_.reset();
}

Nvml::~Nvml() { call("nvmlShutdown"); }

void* Nvml::find_gpu(const std::string& pci_address) const {
  void* gpu = nullptr;
  return call("nvmlDeviceGetHandleByPciBusId_v2", pci_address.c_str(), &gpu) ? gpu : nullptr;
}

std::string Nvml::driver_version() const {
  std::array<char, 96> text{};
  return call("nvmlSystemGetDriverVersion", text.data(), static_cast<unsigned>(text.size() - 1)) ? text.data() : "";
}

PcieLink Nvml::pcie_link(const std::string& pci_address) const {
  void* gpu = find_gpu(pci_address);
  if (gpu == nullptr) return {};
  const auto positive = [&](const char* function) {
    const std::optional<int> value = query(function, gpu);
    return value > 0 ? value : std::nullopt;
  };
  return {.generation = positive("nvmlDeviceGetCurrPcieLinkGeneration"),
          .width = positive("nvmlDeviceGetCurrPcieLinkWidth"),
          .slot_generation = positive("nvmlDeviceGetMaxPcieLinkGeneration"),
          .card_generation = positive("nvmlDeviceGetGpuMaxPcieLinkGeneration"),
          .card_width = positive("nvmlDeviceGetMaxPcieLinkWidth")};
}

GpuCondition Nvml::condition(const std::string& pci_address) const {
  constexpr unsigned kMostNvlinks = 18;
  constexpr int kSensorOnDie = 0;
  constexpr int kMultiprocessorClock = 1;
  constexpr int kExclusiveProcess = 3;
  // The hardware's slowdown, the driver's and the hardware's for heat, and the power supply's brake.
  constexpr unsigned long long kSlowdowns = 0x8 | 0x20 | 0x40 | 0x80;
  void* gpu = find_gpu(pci_address);
  if (gpu == nullptr) return {};

  GpuCondition condition{.celsius = query("nvmlDeviceGetTemperature", gpu, kSensorOnDie)};
  struct {
    unsigned kernels, memory;
  } busy{};
  if (call("nvmlDeviceGetUtilizationRates", gpu, &busy)) condition.busy_percent = static_cast<int>(busy.kernels);
  struct {
    unsigned long long total, free, used;
  } bytes{};
  if (call("nvmlDeviceGetMemoryInfo", gpu, &bytes)) condition.used_gib = static_cast<double>(bytes.used) / (1 << 30);
  unsigned long long reasons = 0;
  if (call("nvmlDeviceGetCurrentClocksEventReasons", gpu, &reasons) ||
      call("nvmlDeviceGetCurrentClocksThrottleReasons", gpu, &reasons)) {
    condition.slowed = (reasons & kSlowdowns) != 0;
  }
  for (unsigned link = 0; link < kMostNvlinks; ++link) {
    if (query("nvmlDeviceGetNvLinkState", gpu, link) == 1) ++condition.nvlinks;
  }
  if (const std::optional<int> mode = query("nvmlDeviceGetComputeMode", gpu))
    condition.exclusive = mode == kExclusiveProcess;
  condition.clock_mhz = query("nvmlDeviceGetClockInfo", gpu, kMultiprocessorClock);
  condition.top_clock_mhz = query("nvmlDeviceGetMaxClockInfo", gpu, kMultiprocessorClock);
  const auto watts = [&](const char* function) {
    const std::optional<int> milliwatts = query(function, gpu);
    return milliwatts ? std::optional(*milliwatts / 1000) : std::nullopt;
  };
  condition.limit_watts = watts("nvmlDeviceGetEnforcedPowerLimit");
  condition.default_limit_watts = watts("nvmlDeviceGetPowerManagementDefaultLimit");
  return condition;
}

}  // namespace lockstep
