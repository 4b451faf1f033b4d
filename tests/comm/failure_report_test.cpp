#include "comm/world/failure_report.hpp"

#include <gmock/gmock.h>

namespace lockstep::testing {
namespace {

using ::testing::StartsWith;

RankReport waiting() { return {.where = "step 12, bucket 1 of 3", .waiting = true}; }
RankReport busy() { return {.where = "step 11, bucket 0 of 3"}; }
RankReport failed(Trouble trouble, const std::string& message, int status = kExitFailure) {
  return {.where = "step 12, bucket 0 of 3", .trouble = trouble, .exit_status = status, .message = message};
}

TEST(Verdict, SilentRanksAreNamedWithWhereTheOthersWait) {
  EXPECT_THAT(judge({busy(), std::nullopt, waiting(), std::nullopt}, 5).message,
              StartsWith("rank 1 and rank 3 stopped answering at step 12, bucket 1 of 3"));
}

TEST(Verdict, AnErrorThatALostRankCausedIsNotTheCause) {
  const std::string message = judge({failed(Trouble::error, "NCCL: connection reset"), std::nullopt}, 5).message;
  EXPECT_THAT(message, StartsWith("rank 1 stopped answering"));
  EXPECT_THAT(message, ::testing::EndsWith("Rank 0 saw: NCCL: connection reset"));
}

TEST(Verdict, TheRankThatDoesNotWaitIsBlamedNotTheOneThatGaveUp) {
  EXPECT_THAT(judge({waiting(), failed(Trouble::deadline, "gave up"), busy()}, 5).message,
              StartsWith("rank 2 kept the others waiting for 5 s at step 12, bucket 1 of 3"));
}

TEST(Verdict, IfAllWaitTheLinkIsSuspected) {
  EXPECT_EQ(
      judge({waiting(), waiting()}, 5).message,
      "every rank is alive, yet all waited for 5 s at step 12, bucket 1 of 3; check the link, or raise ⟨timeout⟩");
}

TEST(Verdict, AnErrorKeepsItsStatusAndNamesItsRankUnlessAllHaveIt) {
  const RankReport bad = failed(Trouble::error, "bad file", kExitBadInput);
  const Verdict verdict = judge({failed(Trouble::deadline, "gave up"), busy(), bad}, 5);
  EXPECT_EQ(verdict.message, "rank 2: bad file");
  EXPECT_EQ(verdict.exit_status, kExitBadInput);
  EXPECT_EQ(judge({bad, RankReport::decode(bad.encode())}, 5).message, "bad file");
}

}  // namespace
}  // namespace lockstep::testing
