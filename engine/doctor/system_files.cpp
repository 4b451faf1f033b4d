#include "engine/doctor/system_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <set>

namespace lockstep::doctor {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// The positive number that the text begins with, in units of `unit`.
Reading leading_number(std::string_view text, double unit = 1) {
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number > 0 && number < 1e12 ? Reading(number / unit) : std::nullopt;
}

std::string cpuinfo_value(const fs::path& root, std::string_view key) {
  std::ifstream file(root / "proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

// From "16.0 GT/s PCIe".
std::optional<int> generation_in(const fs::path& path) {
  constexpr std::array kGigatransfers{2.5, 5.0, 8.0, 16.0, 32.0, 64.0};
  const auto* found = std::ranges::find(kGigatransfers, leading_number(first_line(path)).value_or(0));
  return found == kGigatransfers.end() ? std::nullopt : std::optional<int>(found - kGigatransfers.begin() + 1);
}

// A virtual machine's devices say 0, 63 or 255.
std::optional<int> width_in(const fs::path& path) {
  const Reading lanes = leading_number(first_line(path));
  return lanes && *lanes <= 32 ? std::optional(static_cast<int>(*lanes)) : std::nullopt;
}

}  // namespace

CpuReadings read_cpu_files(const fs::path& root, const std::vector<int>& allowed, int current) {
  const auto folder_of = [&](int cpu) { return root / fmt::format("sys/devices/system/cpu/cpu{}", cpu); };
  const fs::path scaling = folder_of(current) / "cpufreq";
  const auto ghz_in = [&](const char* file) { return leading_number(first_line(scaling / file), 1e6); };
  CpuReadings cpu{.name = cpuinfo_value(root, "model name"),
                  .base_ghz = ghz_in("base_frequency"),
                  .boost_ghz = ghz_in("cpuinfo_max_freq"),
                  .limit_ghz = ghz_in("scaling_max_freq"),
                  .governor = first_line(scaling / "scaling_governor"),
                  .scaling_driver = first_line(scaling / "scaling_driver"),
                  .allowed = allowed};
  // Intel's names end in "@ 3.40GHz". Where no driver scales the clock, /proc/cpuinfo has the nominal one.
  const std::size_t at = cpu.name.find("@ ");
  if (!cpu.base_ghz && at != std::string::npos) cpu.base_ghz = leading_number(cpu.name.substr(at + 2));
  if (!cpu.base_ghz && !cpu.boost_ghz) cpu.base_ghz = leading_number(cpuinfo_value(root, "cpu MHz"), 1e3);

  std::set<std::string> cores;
  for (const int thread : allowed) {
    const std::string siblings = first_line(folder_of(thread) / "topology/thread_siblings_list");
    cores.insert(siblings.empty() ? std::to_string(thread) : siblings);
  }
  cpu.allowed_cores = static_cast<int>(cores.size());
  return cpu;
}

PcieLink read_pcie_files(const fs::path& root, const std::string& pci_address, PcieLink known) {
  const fs::path card = root / "sys/bus/pci/devices" / pci_address;
  if (!known.generation) known.generation = generation_in(card / "current_link_speed");
  if (!known.width) known.width = width_in(card / "current_link_width");
  if (!known.card_generation) known.card_generation = generation_in(card / "max_link_speed");
  // That folder is a link into the tree of bridges, so its parent is the slot.
  if (!known.slot_generation)
    known.slot_generation = std::min(known.card_generation, generation_in(card / "../max_link_speed"));
  known.card_width = std::max(known.card_width, width_in(card / "max_link_width"));
  return known;
}

std::vector<RdmaPort> read_rdma_ports(const fs::path& root) {
  std::vector<RdmaPort> ports;
  std::error_code ignored;
  for (const fs::directory_entry& adapter : fs::directory_iterator(root / "sys/class/infiniband", ignored)) {
    for (const fs::directory_entry& port : fs::directory_iterator(adapter.path() / "ports", ignored)) {
      if (!first_line(port.path() / "state").ends_with(": ACTIVE")) continue;
      ports.push_back({adapter.path().filename().string() + ":" + port.path().filename().string(),
                       first_line(port.path() / "link_layer"),
                       leading_number(first_line(port.path() / "rate")).value_or(0)});
    }
  }
  std::ranges::sort(ports, {}, &RdmaPort::name);
  return ports;
}

int count_nvidia_cards(const fs::path& root) {
  int cards = 0;
  std::error_code ignored;
  for (const fs::directory_entry& device : fs::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    const bool is_display_card = first_line(device.path() / "class").starts_with("0x03");
    if (is_display_card && first_line(device.path() / "vendor") == "0x10de") ++cards;
  }
  return cards;
}

}  // namespace lockstep::doctor
