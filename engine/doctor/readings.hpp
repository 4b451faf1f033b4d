// All that the doctor measures or reads. What is unavailable is left empty.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "comm/link/link.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"
#include "kernels/runtime/probe/nvml.hpp"

namespace lockstep::doctor {

using Reading = std::optional<double>;

struct CpuReadings {
  std::string name;
  Reading clock_ghz;     // measured, at its best
  Reading time_on_core;  // the fraction that a busy thread got, with all ranks busy
  Reading base_ghz;      // rated
  Reading boost_ghz;
  Reading limit_ghz;  // what the operating system allows
  std::string governor;
  std::string scaling_driver;
  std::vector<int> allowed;  // the hardware threads that the rank may run on
  int allowed_cores = 0;     // the physical cores that those make up
  int on_machine = 0;        // hardware threads, within a container's quota
};

// In GB/s.
struct CopyRates {
  Reading to_gpu;
  Reading to_host;
};

struct GpuReadings {
  int ordinal = 0;
  GpuCard card;
  GpuCondition condition;  // before the doctor used it
  PcieLink link;           // under load
  CopyRates pinned;
  CopyRates pageable;
  Reading launch_us;      // the host's time to queue a kernel
  Reading round_trip_us;  // to queue one and see it end
  std::string failure;    // why it could not be measured
  GpuCondition under_load;
};

struct PeerReadings {
  int from = 0;  // ordinals
  int to = 0;
  std::optional<bool> direct;
  Reading gb_per_s;
};

// An active port of an InfiniBand or RoCE adapter.
struct RdmaPort {
  std::string name;
  std::string link_layer;
  double gigabits = 0;
};

struct RankReadings {
  std::string host;
  CpuReadings cpu;
  std::vector<GpuReadings> gpus;  // those that it sees and no earlier rank does
  std::vector<PeerReadings> peers;
  std::string why_no_gpu;
  int cards_on_bus = 0;  // NVIDIA's, whether CUDA sees them or not
  std::string own_gpu;   // the identity of the one it would train on
  std::string driver;
  int driver_cuda = 0;
  std::vector<std::string> libraries;
  std::vector<std::string> settings;        // NAME=VALUE, of the variables that are known to cost speed
  std::vector<std::string> nccl_footprint;  // and of those that change how many multiprocessors NCCL takes
  int cudnn = 0;                            // versions, as the libraries number them
  int nccl = 0;
  std::vector<std::string> visible_gpus;  // identities
  std::vector<RdmaPort> rdma_ports;
  std::string nccl_network;  // the one that NCCL took between machines
};

struct ExchangeReadings {
  std::string transport;
  double few_bytes_us = 0;
  double bytes = 0;
  double bytes_ms = 0;
  Link link;                                     // fitted to those two
  std::vector<std::pair<double, double>> curve;  // the bytes and ms of every size that was timed
};

struct TransportFailure {
  std::string transport;
  std::string reason;
  bool unavailable = false;  // it knows that it cannot serve these ranks, which is no fault
};

struct Readings {
  std::vector<RankReadings> ranks;
  std::optional<ExchangeReadings> exchange;  // with more than one rank
  std::string exchange_failure;
  bool gpu_parts = false;  // each rank has a part of a GPU to itself
  // `exchange` is of the transport that training would use. These are of the others.
  std::vector<ExchangeReadings> other_transports;
  std::vector<TransportFailure> failed_transports;
};

}  // namespace lockstep::doctor
