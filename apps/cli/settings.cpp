#include "apps/cli/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <set>

#include "comm/link/link.hpp"
#include "engine/data/text/words.hpp"
#include "engine/io/fingerprint.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/layers/model.hpp"
#include "engine/run/options.hpp"

namespace lockstep {
namespace {

constexpr const char* kDataName = "the data (--train, --valid)";
constexpr const char* kRecipeName = "the normalisation of --fine-tune";
constexpr const char* kInputNames = "the list of input columns";
constexpr const char* kKnownNames = "the list of inputs known in advance";
constexpr const char* kTargetNames = "the list of target columns";
constexpr const char* kClassNames = "the list of classes";

// `names` has a space after each.
bool is_among(const std::string& name, std::string_view names) {
  return names.find(name + " ") != std::string_view::npos;
}

// These flags change neither the result nor what a rank says to the others. Those that say how a table was saved are
// among them, since the samples read from it are compared.
bool may_differ_between_ranks(const std::string& name) {
  return is_among(
      name,
      "--out --overwrite --json --threads --memory-limit --timeout --accumulate --slow-rank --slow-loader "
      "--slow-host --slow-start --resident-mib --no-prefetch --prefetch --host-data --device-data --pageable-copies "
      "--no-graph --pinned-copies --pad-to --raw-allocation --cached-allocation --separator --decimal --dates "
      "--header --slow-link ");
}

// These change how far a run goes, or its result only by rounding.
bool may_change_on_resuming(const std::string& name) {
  return may_differ_between_ranks(name) || names_an_input_file(name) || name.ends_with("-kernel") ||
         is_among(name,
                  "--steps --epochs --resume --checkpoint-every --device --precision --comm --bucket-mib --errors "
                  "--grad-precision --profile --no-shard --shard --unbalanced --balanced --no-overlap --overlap "
                  "--exchange --powersgd-rank --loss-scale ");
}

void add_word(std::string& text, const std::string& word) {
  if (!text.empty()) text += ' ';
  text += word;
}

// Gives each number one spelling, so that 1e-3 equals 0.001.
std::string canonical(const std::string& value) {
  if (value.empty()) return "given";
  if (const std::optional<Index> whole = parse_number<Index>(value)) return std::to_string(*whole);
  const std::optional<double> number = parse_number<double>(value);
  return number ? fmt::format("{}", *number) : value;
}

Settings flags_except(const Arguments& arguments, bool (*is_left_out)(const std::string&)) {
  Settings settings;
  for (const auto& [name, value] : spelled_flags(arguments)) {
    if (is_left_out(name)) continue;
    if (names_an_input_file(name)) {
      settings[name] = "given";  // a folder on one machine may be a list of its files on another
    } else {
      add_word(settings[name], canonical(value));
    }
  }
  return settings;
}

// Each word ends in a NUL, and the first is the program.
Settings settings_of_a_rank(std::string_view bytes) {
  Arguments arguments;
  for (; !bytes.empty(); bytes.remove_prefix(arguments.back().size() + 1))
    arguments.emplace_back(bytes.substr(0, bytes.find('\0')));
  Settings settings = flags_except(arguments, may_differ_between_ranks);
  settings["the program"] = arguments.front();
  return settings;
}

// Removes what cannot tell two runs apart: a flag that spells out its default, and one whose effect is compared in
// another way. A checkpoint omits the flags that were not given, so these defaults are part of its format.
Settings meaning_of(Settings settings) {
  const std::string kind = settings["the model's kind"];
  const std::string width = kind == "attention" ? "16" : "512";
  const Settings defaults{{"--missing", "error"},
                          {"--cell", "lstm"},
                          {"--loss", "mse"},
                          {"--dropout", "0"},
                          {"--noise", "0.5"},
                          {"--images", "9"},
                          {"--size", "512x512"},
                          {"--lengths", "ramp"},
                          {"--inputs", width},
                          {"--outputs", width},
                          {"--window", kind == "mlp" ? "1" : "0"},
                          {"--max-length", kind == "attention" ? "32" : "245"}};
  // The data's fingerprint, the names in it and the model's description show the effects of these.
  std::string redundant =
      "--id --time --target --drop --task --layout --unidirectional --missing-value --categorical --known ";
  if (kind == "mlp" || kind == "conv") redundant += "--hidden --layers --inputs --outputs ";
  if (settings.contains("--backward")) redundant += "--forward-only --backward ";
  if (!settings.contains(kDataName)) redundant += "--missing ";

  Settings meaning;
  for (auto [name, value] : settings) {
    const bool is_flag = name.starts_with("--");
    if (is_flag && settings.contains("the model's " + name.substr(2))) continue;
    if (is_flag) value = canonical(value.substr(value.rfind(' ') + 1));  // of several, the last counts
    if (is_flag && value == "false") continue;                           // as in --no-shuffle=false
    if (name == "--size" && value.find('x') == std::string::npos) value = fmt::format("{0}x{0}", value);
    if (!is_among(name, redundant) && !(defaults.contains(name) && defaults.at(name) == value)) meaning[name] = value;
  }
  if (!meaning.contains("--lengths")) meaning.erase("--max-length");  // ramp does not use it
  return meaning;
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
    const bool is_a_hash = name == kDataName || name == kRecipeName;
    clauses.push_back(
        is_a_hash ? fmt::format("{} is not that {}", name, elsewhere)
                  : fmt::format("{} is {} {} but {} {}", name, value_in(one), where, value_in(other), elsewhere));
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

std::uint64_t fingerprint_of(const Normalization& normalization) {
  Fingerprint fingerprint;
  for (const ColumnScaling* scaling : {&normalization.inputs, &normalization.targets}) {
    fingerprint.add(std::as_bytes(std::span(scaling->mean)));
    fingerprint.add(std::as_bytes(std::span(scaling->deviation)));
  }
  return fingerprint.value();
}

// A forecast's settings may also come from a default or from the run of --fine-tune, so these are the ones in force.
void set_sample_rules(const ReadingRules& rules, Settings& settings) {
  const SampleRules& samples = rules.samples;
  if (samples.horizon > 0) settings["--horizon"] = std::to_string(samples.horizon);
  if (samples.horizon > 0 || settings.contains(kRecipeName)) settings["--window"] = std::to_string(rules.window);
  if (!samples.calendar.empty()) settings["--calendar"] = "given";
  if (!samples.quantiles.empty()) {
    settings["--quantiles"] = fmt::to_string(fmt::join(samples.quantiles, ","));
  } else if (samples.loss != LossKind::mse) {
    settings["--loss"] = name_of(samples.loss);
  }
  std::vector<std::string> known;
  known.reserve(samples.known_inputs.size());
  for (const Index input : samples.known_inputs) known.push_back(samples.inputs.at(input));
  if (!known.empty()) settings[kKnownNames] = folded(fmt::format("({})", fmt::join(known, ", ")));
}

}  // namespace

bool names_an_input_file(const std::string& name) {
  return is_among(name,
                  "--config --init --fine-tune --train --train-targets --train-lengths --valid --valid-targets "
                  "--valid-lengths --static ");
}

bool names_a_file(const std::string& name, const std::string& value) {
  return names_an_input_file(name) || (name == "--link" && !find_link(value));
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
  std::string command = fmt::format("{} of {}", program_invocation_short_name, version_line()) + '\0';
  for (const std::string& argument : arguments) command += argument + '\0';
  const std::vector<std::string> commands = world.gather(command);
  const Settings on_root = settings_of_a_rank(commands.front());
  for (int rank = 1; rank < world.size(); ++rank) {
    const std::string found =
        differences(settings_of_a_rank(commands[rank]), fmt::format("on rank {}", rank), on_root, "on rank 0");
    if (found.empty()) continue;
    throw SharedFailure(fmt::format("the ranks were given different flags: {}; give all the same", found),
                        kExitBadInput);
  }
}

// Where the value in force is known it replaces the spelling, so that a default equals the same value given.
Settings result_settings(const Arguments& arguments, const TrainingOptions& options, const Model& model,
                         const SequenceData& data) {
  Settings settings = flags_except(arguments, may_change_on_resuming);
  const auto set = [&](const std::string& name, const auto& value) { settings[name] = fmt::format("{}", value); };
  const OptimizerOptions& optimizer = options.trainer.optimizer;
  set("--batch", options.data.batch);
  set("--seed", options.data.seed);
  set("--optimizer", optimizer.name());
  set("--lr", optimizer.learning_rate);
  set("--weight-decay", optimizer.decay());
  set("--warmup", optimizer.schedule.warmup_steps);
  set("--schedule", name_of(optimizer.schedule.kind));
  set("--clip", optimizer.clip ? fmt::format("{}", *optimizer.clip) : "off");
  if (const ExchangeOptions& exchange = options.trainer.exchange; exchange.kind == ExchangeKind::powersgd) {
    set("--exchange", name_of(exchange.kind));  // the exact exchanges can take each other's place
    set("--powersgd-rank", exchange.powersgd_rank);
  }
  set("--min-delta", options.early_stopping.min_delta);
  for (const auto& [key, value] : model.describe()) {
    const std::string flag = fmt::format("--{}", key);
    set(is_among(flag, "--cell --hidden --layers --pool ")
            ? flag
            : fmt::format("the model's {}", key == "model" ? "kind" : key),
        value);
  }
  if (options.data.train) set(kDataName, data.fingerprint);
  if (options.fine_tune) set(kRecipeName, fingerprint_of(data.normalization));
  if (data.rules) set_sample_rules(*data.rules, settings);
  const auto set_names = [&](const char* key, const std::vector<std::string>& names) {
    settings[key] = fmt::format("({})", fmt::join(names, ", "));
  };
  if (!data.classes.empty()) set_names(kClassNames, data.classes);
  if (data.rules && data.rules->columns && data.rules->columns->has_header) {
    set_names(kInputNames, names_of(data.rules->columns->inputs));
    set_names(kTargetNames, names_of(data.rules->columns->targets));
  }
  return settings;
}

std::string changes_between(const Settings& stored, const Settings& now) {
  Settings before = meaning_of(stored);
  Settings after = meaning_of(now);
  // An older checkpoint has no names, and neither has a table without a header.
  for (const char* names : {kInputNames, kTargetNames, kClassNames}) {
    if (before.contains(names) && after.contains(names) && folded(before[names]) != folded(after[names])) continue;
    before.erase(names);
    after.erase(names);
  }
  // These only choose samples, so they are named only if the samples differ.
  if (before.contains(kDataName) && after.contains(kDataName) && before[kDataName] == after[kDataName]) {
    for (Settings* settings : {&before, &after})
      std::erase_if(*settings, [](const auto& each) { return is_among(each.first, "--valid-from --max-gap "); });
  }
  return differences(after, "now", before, "in the checkpoint");
}

}  // namespace lockstep
