#include "engine/doctor/json.hpp"

#include <nlohmann/json.hpp>

#include "kernels/runtime/build_config.hpp"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& from) { to = from ? json(*from) : json(); }
  static void from_json(const json& from, std::optional<Value>& to) {
    to = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
  }
};

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuCard, name, identity, pci_address, compute_capability, memory_gib)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuCondition, busy_percent, used_gib, celsius, slowed, nvlinks, exclusive, clock_mhz,
                                   top_clock_mhz, limit_watts, default_limit_watts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PcieLink, generation, width, slot_generation, card_generation, card_width)

namespace doctor {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CpuReadings, name, clock_ghz, time_on_core, base_ghz, boost_ghz, limit_ghz, governor,
                                   scaling_driver, allowed, allowed_cores, on_machine)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CopyRates, to_gpu, to_host)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuReadings, ordinal, card, condition, link, pinned, pageable, launch_us,
                                   round_trip_us, failure, under_load)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RdmaPort, name, link_layer, gigabits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PeerReadings, from, to, direct, gb_per_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReadings, host, cpu, gpus, peers, why_no_gpu, cards_on_bus, own_gpu, driver,
                                   driver_cuda, libraries, settings, nccl_footprint, cudnn, nccl, visible_gpus,
                                   rdma_ports, nccl_network)

namespace {

nlohmann::json exchange_json(const ExchangeReadings& exchange) {
  nlohmann::json curve = nlohmann::json::array();
  for (const auto& [bytes, ms] : exchange.curve) curve.push_back({{"bytes", static_cast<Index>(bytes)}, {"ms", ms}});
  return {{"transport", exchange.transport},
          {"few_bytes_us", exchange.few_bytes_us},
          {"bytes", static_cast<Index>(exchange.bytes)},
          {"bytes_ms", exchange.bytes_ms},
          {"link", exchange.link.name},
          {"gb_per_s", exchange.link.gb_per_s},
          {"latency_us", exchange.link.latency_us},
          {"curve", curve}};
}

}  // namespace

// The form is CBOR, since JSON text cannot hold a name that is not UTF-8.
std::string encode(const RankReadings& rank) {
  std::string bytes;
  nlohmann::json::to_cbor(rank, bytes);
  return bytes;
}

RankReadings decode(const std::string& bytes) { return nlohmann::json::from_cbor(bytes).get<RankReadings>(); }

std::string json_report(const Readings& readings, const std::vector<Check>& checks) {
  constexpr std::array kStatusNames{"normal", "note", "problem", "unknown"};
  nlohmann::json report{{"format", 1},
                        {"version", kVersion},
                        {"verdict", verdict_of(checks)},
                        {"ranks", readings.ranks},
                        {"gpu_parts", readings.gpu_parts},
                        {"allreduce", nullptr},
                        {"transports", nlohmann::json::array()}};
  for (const Check& check : checks) {
    report["checks"].push_back({{"topic", check.topic},
                                {"name", check.name},
                                {"ranks", check.ranks},
                                {"measured", check.measured},
                                {"normal", check.normal},
                                {"status", kStatusNames.at(static_cast<std::size_t>(check.status))},
                                {"remedy", check.remedy}});
  }
  if (readings.exchange) report["transports"].push_back(report["allreduce"] = exchange_json(*readings.exchange));
  for (const ExchangeReadings& other : readings.other_transports) report["transports"].push_back(exchange_json(other));
  for (const auto& [transport, reason, unavailable] : readings.failed_transports)
    report["transports"].push_back({{"transport", transport}, {"failure", reason}, {"unavailable", unavailable}});
  return report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace doctor
}  // namespace lockstep
