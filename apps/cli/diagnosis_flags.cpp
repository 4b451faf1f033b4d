#include <fmt/format.h>

#include "apps/cli/training_flags.hpp"
#include "engine/forecast/link_file.hpp"
#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

constexpr Index kMostRehearsedRanks = 65536;

// The cure is declared second, so it wins where both are given: a finding's flags can follow the run's own.
void add_mistake(Flags& flags, const char* mistake, const char* cure, bool& made, const char* help) {
  flags.toggle(mistake, made, true, fmt::format("{} (cure: {})", help, cure));
  flags.toggle(cure, made, false, "");
}

void add_rank_delay(Flags& flags, const char* name, RankDelay& delay, const char* help) {
  flags.add(name, "[RANK:]MS", help, [name, &delay](const std::string& text) {
    constexpr double kMostMs = 3.6e6;
    const std::size_t colon = text.find(':');
    const bool all = colon == std::string::npos;
    const std::optional<int> rank = all ? std::nullopt : parse_number<int>(text.substr(0, colon));
    const std::optional<double> ms = parse_number<double>(all ? text : text.substr(colon + 1));
    if ((!all && rank.value_or(-1) < 0) || !(ms.value_or(-1) >= 0 && *ms <= kMostMs)) {
      throw InputError(fmt::format(
          "{} takes a rank and milliseconds, as in 1:20, or only milliseconds for all ranks; not \"{}\"", name, text));
    }
    delay = {rank, *ms};
  });
}

void add_rehearsal_flags(Flags& flags, std::optional<Rehearsal>& rehearsal) {
  flags.add("--rehearse", "N", "Play the busiest of N ranks over a modelled link; saves no model",
            [&](const std::string& text) {
              const auto ranks = static_cast<int>(Flags::parse_integer("--rehearse", text, 2, kMostRehearsedRanks));
              rehearsal = Rehearsal{ranks, parse_link("pcie4x16")};
            });
  const auto link_for = [&rehearsal](const char* flag) -> Link& {
    if (!rehearsal) throw InputError(fmt::format("{} needs --rehearse N: real ranks use the real link", flag));
    return rehearsal->link;
  };
  flags.add("--link", "SPEC",
            "A name such as pcie4x16+p2p, nvlink or eth10; 3.2GB/s,10us; or a FILE from all_reduce_perf or the doctor "
            "(pcie4x16)",
            [&flags, link_for](const std::string& text) {
              Link& link = link_for("--link");
              // A stored path is from another folder, and only the trainer that runs it again may open it.
              link = flags.are_stored() ? find_link(text).value_or(parse_link("free")) : load_link(text);
            });
  add_nics_flag(flags, [link_for]() -> Link& { return link_for("--nics"); });
}

}  // namespace

void add_nics_flag(Flags& flags, const std::function<Link&()>& link) {
  flags.add("--nics", "N", "Network cards a node, for a link between nodes (1)", [link](const std::string& text) {
    link() = with_network_cards(link(), static_cast<int>(Flags::parse_integer("--nics", text, 1, kMostNetworkCards)));
  });
}

void add_diagnosis_flags(Flags& flags, TrainingOptions& options) {
  flags.group("Diagnosis");
  flags.choice("--profile", options.profile,
               {{"on", ProfileDepth::on}, {"deep", ProfileDepth::deep}, {"off", ProfileDepth::off}},
               "deep also replays steps under CUPTI, kernel by kernel (on)");
  add_rehearsal_flags(flags, options.platform.placement.rehearsal);

  Mistakes& made = options.mistakes;
  flags.group("Mistakes, to see what they cost");
  add_mistake(flags, "--no-shard", "--shard", made.no_shard, "Every rank trains on the whole batch");
  add_mistake(flags, "--unbalanced", "--balanced", made.unbalanced, "Rank 0 gets the longest sequences");
  add_mistake(flags, "--no-overlap", "--overlap", made.no_overlap, "Send gradients only after backward");
  add_mistake(flags, "--no-prefetch", "--prefetch", made.no_prefetch, "Make each batch while the device waits");
  add_mistake(flags, "--host-data", "--device-data", made.host_data, "Draw built-in data on the host");
  add_mistake(flags, "--pageable-copies", "--pinned-copies", made.pageable, "Copy from unpinned memory");
  flags.integer("--pad-to", made.pad_to, 0, 1 << 20, "Send each sequence padded to N steps (cure: 0)");
  add_mistake(flags, "--raw-allocation", "--cached-allocation", made.raw_allocation, "Ask the driver for every tensor");
  add_mistake(flags, "--forward-only", "--backward", made.forward_only, "No backward, exchange or update");
  add_rank_delay(flags, "--slow-rank", made.slow_rank, "Hold up a rank's device at each step");
  add_rank_delay(flags, "--slow-loader", made.slow_loader, "Hold up each batch of a rank's loader");
  flags.add("--slow-link", "SPEC", "Real ranks also wait as long as this link would take, as in 20MB/s,10us",
            [&made](const std::string& text) { made.slow_link = parse_link(text); });
  flags.real("--slow-host", made.host_slowdown, {1, 100}, "Run the thread that feeds the device X times slower");
  flags.real("--slow-start", made.slow_start_seconds, {0, 3600}, "Take X seconds longer to connect the ranks");
}

}  // namespace lockstep
