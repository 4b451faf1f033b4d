#include "comm/world/failure_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kFixedBytes = 3;

struct Answer : RankReport {
  int rank = 0;
};

std::string named(const std::vector<int>& ranks) { return fmt::format("rank {}", fmt::join(ranks, " and rank ")); }

}  // namespace

std::string RankReport::encode() const {
  return std::string{static_cast<char>(waiting), static_cast<char>(trouble), static_cast<char>(exit_status)} + where +
         '\0' + message;
}

RankReport RankReport::decode(const std::string& bytes) {
  const std::size_t gap = bytes.find('\0', kFixedBytes);
  return {bytes.substr(kFixedBytes, gap - kFixedBytes), bytes[0] != 0, static_cast<Trouble>(bytes[1]),
          static_cast<unsigned char>(bytes[2]), bytes.substr(gap + 1)};
}

std::string lost_ranks_message(const std::vector<int>& ranks, const std::string& where) {
  return fmt::format("{} stopped answering at {}; a process was stopped or killed, or its machine was lost",
                     named(ranks), where);
}

Verdict judge(const std::vector<std::optional<RankReport>>& reports, double timeout_seconds) {
  std::vector<Answer> answers;
  std::vector<int> silent;
  std::vector<int> busy;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    const std::optional<RankReport>& report = reports[rank];
    if (!report) {
      silent.push_back(rank);
      continue;
    }
    answers.push_back({*report, rank});
    if (!report->waiting && report->trouble == Trouble::none) busy.push_back(rank);
  }
  const Answer& waiter = *std::ranges::max_element(answers, {}, &Answer::waiting);
  const Answer& worst = *std::ranges::max_element(answers, {}, &Answer::trouble);
  const bool failed = worst.trouble > Trouble::deadline;

  if (!silent.empty()) {
    const std::string seen = failed ? fmt::format(". Rank {} saw: {}", worst.rank, worst.message) : "";
    return {lost_ranks_message(silent, waiter.where) + seen};
  }
  if (!failed && !busy.empty() && busy.size() < answers.size()) {
    return {
        fmt::format("{} kept the others waiting for {:g} s at {}, although still alive; if that is only slowness, "
                    "raise {}",
                    named(busy), timeout_seconds, waiter.where, setting::kTimeout)};
  }
  if (worst.trouble != Trouble::none) {
    const bool everywhere = std::ranges::count(answers, worst.message, &Answer::message) == std::ssize(answers);
    return {(everywhere ? "" : fmt::format("rank {}: ", worst.rank)) + worst.message, worst.exit_status};
  }
  if (!busy.empty())
    return {fmt::format("a rank was held up for {:g} s at {}; if that is only slowness, raise {}", timeout_seconds,
                        waiter.where, setting::kTimeout)};
  const auto elsewhere = std::ranges::find_if(answers, [&](const Answer& each) { return each.where != waiter.where; });
  return {
      fmt::format("every rank is alive, yet all waited for {:g} s at {}{}; check the link, or raise {}",
                  timeout_seconds, waiter.where,
                  elsewhere == answers.end() ? "" : fmt::format(" (rank {} at {})", elsewhere->rank, elsewhere->where),
                  setting::kTimeout)};
}

}  // namespace lockstep
