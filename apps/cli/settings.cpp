#include "apps/cli/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "apps/cli/training_flags.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/layers/model.hpp"

namespace lockstep {
namespace {

constexpr const char* kDataName = "the data (--train, --valid)";
constexpr const char* kOff = "off";

// `names` has a space after each.
bool is_among(const std::string& name, std::string_view names) {
  return names.find(name + " ") != std::string_view::npos;
}

// They change neither the result nor what a rank says to the others. How a table was saved is among them, since the
// samples that come of it are compared.
bool is_a_ranks_own(const std::string& name) {
  return is_among(
      name,
      "--out --overwrite --json --threads --memory-limit --timeout --accumulate --slow-rank --slow-loader "
      "--slow-host --slow-start --resident-mib --no-prefetch --prefetch --host-data --device-data --pageable-copies "
      "--pinned-copies --pad-to --raw-allocation --cached-allocation --separator --decimal --dates --header ");
}

// They change how far a run goes, or its result only by rounding.
bool may_change_on_resuming(const std::string& name) {
  return is_a_ranks_own(name) || names_an_input_file(name) || name.ends_with("-kernel") ||
         is_among(name,
                  "--steps --epochs --resume --checkpoint-every --device --precision --comm --bucket-mib --errors "
                  "--grad-precision --profile --no-shard --shard --unbalanced --balanced --no-overlap --overlap ");
}

void add_word(std::string& text, const std::string& word) {
  if (!text.empty()) text += ' ';
  text += word;
}

// So that 1e-3 is 0.001.
std::string canonical(const std::string& value) {
  if (value.empty()) return "given";
  const std::optional<double> number = parse_number<double>(value);
  return number && !parse_number<Index>(value) ? fmt::format("{}", *number) : value;
}

Settings flags_but(const Arguments& arguments, bool (*is_left_out)(const std::string&)) {
  Settings settings;
  for (const auto& [name, value] : spelled_flags(arguments)) {
    if (is_left_out(name)) continue;
    add_word(settings[name], names_an_input_file(name) ? "given" : canonical(value));
  }
  return settings;
}

std::string joined(const Arguments& arguments) {
  std::string bytes;
  for (const std::string& argument : arguments) bytes += argument + '\0';
  return bytes;
}

// The first argument is the program.
Settings settings_of_a_rank(std::string_view bytes) {
  Arguments arguments;
  for (; !bytes.empty(); bytes.remove_prefix(arguments.back().size() + 1))
    arguments.emplace_back(bytes.substr(0, bytes.find('\0')));
  Settings settings = flags_but(arguments, is_a_ranks_own);
  settings["the program"] = arguments.front();
  return settings;
}

}  // namespace

bool names_an_input_file(const std::string& name) {
  return is_among(name, "--init --train --train-targets --train-lengths --valid --valid-targets --valid-lengths ");
}

std::vector<std::pair<std::string, std::string>> spelled_flags(const Arguments& arguments) {
  std::vector<std::pair<std::string, std::string>> flags;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--")) {
      const std::size_t equals = argument.find('=');
      flags.emplace_back(argument.substr(0, equals), equals == std::string::npos ? "" : argument.substr(equals + 1));
    } else if (!flags.empty()) {
      add_word(flags.back().second, argument);
    }
  }
  return flags;
}

void require_same_flags(const World& world, const Arguments& arguments) {
  const std::string program = fmt::format("{} of {}", program_invocation_short_name, version_line());
  const std::vector<std::string> commands = world.gather(joined({program}) + joined(arguments));
  const Settings roots = settings_of_a_rank(commands.front());
  for (int rank = 1; rank < world.size(); ++rank) {
    const std::string unlike =
        differences(settings_of_a_rank(commands[rank]), fmt::format("on rank {}", rank), roots, "on rank 0");
    if (unlike.empty()) continue;
    throw SharedFailure(fmt::format("the ranks were given different flags: {}; give all the same", unlike),
                        kExitBadInput);
  }
}

void require_same_fingerprint(const World& world, const std::string& flags, std::uint64_t fingerprint) {
  const std::vector<std::string> all = world.gather(std::to_string(fingerprint));
  const auto odd = std::ranges::find_if(all, [&](const std::string& each) { return each != all.front(); });
  if (odd == all.end()) return;
  throw SharedFailure(fmt::format("the ranks were given different files: the data of {} on rank {} is not that on rank "
                                  "0. Each rank needs the whole of it, and takes its own share",
                                  flags, odd - all.begin()),
                      kExitBadInput);
}

// Where the value in force is known it replaces the spelling, so that a default equals the same value given.
Settings result_settings(const Arguments& arguments, const TrainingOptions& options, const Model& model,
                         const SequenceData& data) {
  Settings settings = flags_but(arguments, may_change_on_resuming);
  const auto set = [&](const std::string& name, const auto& value) { settings[name] = fmt::format("{}", value); };
  const OptimizerOptions& optimizer = options.trainer.optimizer;
  set("--batch", options.data.batch);
  set("--seed", options.data.seed);
  set("--optimizer", name_of(optimizer.kind));
  set("--lr", optimizer.learning_rate);
  set("--weight-decay", optimizer.decay());
  set("--warmup", optimizer.schedule.warmup_steps);
  set("--schedule", name_of(optimizer.schedule.kind));
  set("--clip", optimizer.clip ? fmt::format("{}", *optimizer.clip) : kOff);
  set("--min-delta", options.early_stopping.min_delta);
  for (const auto& [key, value] : model.describe()) {
    const std::string flag = fmt::format("--{}", key);
    set(is_among(flag, "--hidden --layers --pool ") ? flag
                                                    : fmt::format("the model's {}", key == "model" ? "kind" : key),
        value);
  }
  if (options.data.train) set(kDataName, data.fingerprint);
  return settings;
}

std::string differences(const Settings& one, const std::string& where, const Settings& other,
                        const std::string& elsewhere) {
  std::set<std::string> names;
  for (const Settings* settings : {&one, &other}) {
    for (const auto& setting : *settings) names.insert(setting.first);
  }
  std::vector<std::string> clauses;
  for (const std::string& name : names) {
    const auto value_in = [&](const Settings& settings) {
      return settings.contains(name) ? settings.at(name) : "not given";
    };
    if (value_in(one) == value_in(other)) continue;
    clauses.push_back(name == kDataName ? fmt::format("{} is not that {}", name, elsewhere)
                                        : fmt::format("{} is {} {} but {} {}", name, value_in(one), where,
                                                      value_in(other), elsewhere));
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

}  // namespace lockstep
