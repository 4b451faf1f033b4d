#include "apps/cli/advice_flags.hpp"

#include <algorithm>

#include "apps/cli/spelling.hpp"

namespace lockstep {
namespace {

// The settings that a finding can advise.
constexpr std::array kAdvised{
    setting::kBalanced,         setting::kBatch,      setting::kBindTo,        setting::kBucketMib,
    setting::kCachedAllocation, setting::kDeviceData, setting::kGradPrecision, setting::kLstmKernel,
    setting::kMlpKernel,        setting::kOverlap,    setting::kPadTo,         setting::kPinnedCopies,
    setting::kPrefetch,         setting::kRanks,      setting::kShard,         setting::kSteps,
    setting::kThreads,          setting::kExchange,   setting::kComm};

std::string advised_flag(Setting advised) { return advised == setting::kRanks ? "-np" : flag_of(advised); }

std::vector<std::string> arguments_for(std::span<const SettingChange> changes) {
  std::vector<std::string> words;
  for (const auto& [advised, value] : changes) {
    if (!advised.name.empty()) words.push_back(advised_flag(advised));
    if (advised.name.empty() || !value.empty()) words.push_back(value);
  }
  return words;
}

std::vector<SettingChange> changes_in(std::span<const std::string> words) {
  std::vector<SettingChange> changes;
  bool after_flag = false;
  for (const std::string& word : words) {
    const auto* const advised = std::ranges::find(kAdvised, word, advised_flag);
    if (after_flag && !word.empty() && !word.starts_with('-')) {
      changes.back().value = word;
    } else {
      changes.push_back(advised != kAdvised.end() ? SettingChange{*advised} : SettingChange{.value = word});
    }
    after_flag = advised != kAdvised.end();
  }
  return changes;
}

}  // namespace

const Spelling kFlagSpelling{spell_settings, arguments_for, changes_in};

}  // namespace lockstep
