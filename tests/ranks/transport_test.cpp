// The collectives of the setup's transport, and the choice of one that works.
#include <gmock/gmock.h>

#include "comm/placement/transport_choice.hpp"
#include "kernels/convert/convert.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

// Small whole numbers, whose sums are exact even in bf16.
float value_at(Index place, int rank) { return static_cast<float>((place * (rank + 2) + place / 1000 + rank) % 61); }

float sum_at(Index place, int ranks) {
  float sum = 0;
  for (int rank = 0; rank < ranks; ++rank) sum += value_at(place, rank);
  return sum;
}

class Collectives : public RankTest {
 protected:
  using Collective = void (Transport::*)(Matrix, Stream&);

  // Runs it on a row with one more element at the end, which must stay as it was.
  static std::vector<float> result_of(Collective collective, Platform& platform, DType type, Index size) {
    std::vector<float> values(size + 1);
    for (Index i = 0; i <= size; ++i) values[i] = value_at(i, platform.world().rank());
    const Tensor wide = platform.context().tensor(DType::f32, 1, size + 1);
    const Tensor row = platform.context().tensor(type, 1, size + 1);
    Stream& stream = platform.exchange();
    stream.copy(wide.view().data, values.data(), wide.view().bytes());
    launch(Convert{.from = wide, .to = row}, stream);
    (platform.transport()->*collective)(row.view().col_range(0, size), stream);
    launch(Convert{.from = row, .to = wide}, stream);
    std::vector<float> result = download<float>(wide, stream);
    EXPECT_EQ(result.back(), values.back());
    result.pop_back();
    return result;
  }

  static void expect_right(Platform& platform, DType type, Index size) {
    const int ranks = platform.world().size();
    SCOPED_TRACE(fmt::format("{} ranks, {} elements of {} bytes", ranks, size, size_of(type)));
    const std::vector<float> summed = result_of(&Transport::all_reduce, platform, type, size);
    const std::vector<float> scattered = result_of(&Transport::reduce_scatter, platform, type, size);
    const std::vector<float> gathered = result_of(&Transport::all_gather, platform, type, size);
    const Index shard = round_up(ceil_div(size, ranks), 8);
    std::array<Index, 3> wrong{};
    for (Index i = 0; i < size; ++i) {
      const auto owner = static_cast<int>(i / shard);
      const float sum = sum_at(i, ranks);
      wrong[0] += summed[i] != sum;
      wrong[1] += owner == platform.world().rank() && scattered[i] != sum;
      wrong[2] += gathered[i] != value_at(i, owner);
    }
    EXPECT_THAT(wrong, ::testing::Each(0));
  }
};

TEST_F(Collectives, AreRightAtSizesThatLeaveShardsEmptyShortOrEqual) {
  for (const int ranks : {2, 3}) {
    Platform* const platform = rig->platform(ranks, Precision::fp32);
    if (platform == nullptr) continue;
    for (const DType type : {DType::f32, DType::bf16}) {
      for (const Index size : {1, 9, 192, 1001, 700'003}) expect_right(*platform, type, size);
    }
  }
}

// It is more than all the slots of an outbox hold, and more than the inbox or MPI's staging buffer does.
TEST_F(Collectives, AreRightWhenTheyTakeManyPieces) {
  for (const int ranks : {2, 3}) {
    if (Platform* const platform = rig->platform(ranks, Precision::fp32))
      expect_right(*platform, DType::f32, 17'000'005);
  }
}

// Passes everything on to a real transport, but on rank 1 one collective then loses a value.
struct Corrupting final : Transport {
  Corrupting(Transport& inner, bool corrupts, bool gathers) : real(inner), here(corrupts), in_gather(gathers) {}

  const char* name() const override { return "corrupting"; }
  void all_reduce(Matrix values, Stream& stream) override {
    real.all_reduce(values, stream);
    if (here && !in_gather) stream.zero(values.col_range(5, 1).data, sizeof(float));
  }
  void reduce_scatter(Matrix values, Stream& stream) override { real.reduce_scatter(values, stream); }
  void all_gather(Matrix values, Stream& stream) override {
    real.all_gather(values, stream);
    if (here && in_gather) stream.zero(values.col_range(5, 1).data, sizeof(float));
  }

  Transport& real;
  bool here;
  bool in_gather;
};

class TransportChoice : public RankTest {
 protected:
  // Here ipc delivers wrong data, host cannot be made, and nccl works.
  std::unique_ptr<Transport> choose(const std::vector<CommKind>& candidates, bool in_gather = false) {
    Platform& platform = *rig->platform(kMostRanks, Precision::fp32);
    const auto make = [&](CommKind kind) {
      if (kind == CommKind::host) throw SharedFailure("no room", kExitFailure);
      return std::make_unique<Corrupting>(*platform.transport(), kind == CommKind::ipc && platform.world().rank() == 1,
                                          in_gather);
    };
    return first_working_transport(platform.world(), platform.device(), 60, candidates, make, notes_);
  }

  std::vector<std::string> notes_;
};

TEST_F(TransportChoice, AllRanksFallBackTogetherAndSayWhy) {
  EXPECT_FALSE(dynamic_cast<Corrupting&>(*choose({CommKind::ipc, CommKind::host, CommKind::nccl})).here);
  EXPECT_THAT(notes_, ::testing::ElementsAre(
                          HasSubstr("ipc does not work here: rank 1: its allreduce delivered wrong data: element 5"),
                          HasSubstr("host does not work here: no room. The run falls back to nccl.")));
}

TEST_F(TransportChoice, OneThatWasAskedForByNameIsAnError) {
  EXPECT_THAT([&] { choose({CommKind::ipc}, /*in_gather=*/true); },
              ::testing::ThrowsMessage<SharedFailure>(
                  ::testing::ContainsRegex("all-gather delivered wrong data.*; try .*comm.* host")));
}

}  // namespace
}  // namespace lockstep::testing
