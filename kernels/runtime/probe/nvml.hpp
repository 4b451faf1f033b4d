// NVIDIA's management library, which comes with the driver. It is loaded at run time and its functions are declared by
// hand, so it needs neither CUDA nor nvml.h to build. What it does not report is left empty.
#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep {

struct PcieLink {
  std::optional<int> generation;  // now; an idle link slows down
  std::optional<int> width;
  std::optional<int> slot_generation;  // the best that card and board have in common
  std::optional<int> card_generation;
  std::optional<int> card_width;
};

struct GpuCondition {
  std::optional<int> busy_percent;  // in the last sampling period, by any process
  std::optional<double> used_gib;
  std::optional<int> celsius;
  std::optional<bool> slowed;     // by heat or by its power supply
  int nvlinks = 0;                // that are up
  std::optional<bool> exclusive;  // it takes one process at a time
  std::optional<int> clock_mhz;   // of the multiprocessors
  std::optional<int> top_clock_mhz;
  std::optional<int> limit_watts;
  std::optional<int> default_limit_watts;
};

class Nvml : public Immovable {
 public:
  Nvml();
  ~Nvml() override;

  std::string driver_version() const;
  PcieLink pcie_link(const std::string& pci_address) const;
  GpuCondition condition(const std::string& pci_address) const;

 private:
  // True if the function is there and succeeds.
  template <class... Arguments>
  bool call(const char* function, Arguments... arguments) const;
  template <class... Arguments>
  std::optional<int> query(const char* function, Arguments... arguments) const;
  void* find_gpu(const std::string& pci_address) const;

  Handle<void*, dlclose> library_;
};

}  // namespace lockstep
