// Reads what Linux reports about the hardware. `root` is "/", or a folder that holds a copy of sys/ and proc/.
#pragma once

#include <filesystem>

#include "engine/doctor/readings.hpp"

namespace lockstep::doctor {

// This leaves out what has to be measured. The clocks and the governor are those of hardware thread `current`.
CpuReadings read_cpu_files(const std::filesystem::path& root, const std::vector<int>& allowed, int current);

// Fills in what `known` lacks.
PcieLink read_pcie_files(const std::filesystem::path& root, const std::string& pci_address, PcieLink known);

std::vector<RdmaPort> read_rdma_ports(const std::filesystem::path& root);

int count_nvidia_cards(const std::filesystem::path& root);

}  // namespace lockstep::doctor
