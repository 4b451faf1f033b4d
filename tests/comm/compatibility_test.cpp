#include "kernels/runtime/probe/compatibility.hpp"

#include <gmock/gmock.h>

#include "apps/cli/spelling.hpp"
#include "comm/placement/hidden_gpus.hpp"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

TEST(Compatibility, Cuda13AndCudnn911BeginAtTuring) {
  EXPECT_THAT(why_toolkit_cannot_serve(13000, "V100", 70), HasSubstr("V100 (sm_70) is too old for CUDA 13"));
  EXPECT_EQ(why_toolkit_cannot_serve(12090, "V100", 70), "");
  EXPECT_EQ(why_toolkit_cannot_serve(13000, "T4", 75), "");
  for (const int capability : {61, 70}) {
    EXPECT_THAT(why_cudnn_cannot_serve(91100, "A card", capability), HasSubstr("too old for cuDNN 9.11.0"));
    EXPECT_EQ(why_cudnn_cannot_serve(91002, "A card", capability), "");
  }
  EXPECT_EQ(why_cudnn_cannot_serve(91301, "T4", 75), "");
}

TEST(Compatibility, NcclMustLimitItsBlocksAndKnowTheCard) {
  EXPECT_THAT(why_nccl_cannot_serve(22501, "RTX 5090", 120),
              HasSubstr("NCCL 2.25.1 is too old for RTX 5090 (sm_120); install 2.26.2 or later"));
  EXPECT_EQ(why_nccl_cannot_serve(22602, "RTX 5090", 120), "");
  EXPECT_EQ(why_nccl_cannot_serve(22501, "B200", 100), "");
  EXPECT_THAT(why_nccl_cannot_serve(21605, "A100", 80), HasSubstr("install 2.17.0 or later"));
  EXPECT_THAT(why_nccl_cannot_serve(2804, "A100", 80), HasSubstr("NCCL 2.8.4 is too old"));
  EXPECT_EQ(why_nccl_cannot_serve(21701, "A100", 80), "");
}

TEST(Compatibility, ExplainsTheLibrariesErrors) {
  EXPECT_THAT(explain_refused_ptx(12080, 12090), HasSubstr("(for CUDA 12.8) cannot compile the PTX of CUDA 12.9"));
  EXPECT_THAT(spell_settings(advice_for_nccl_error("Cuda failure 101 'invalid device ordinal'")),
              HasSubstr("--gpus-per-node in place of --gpus-per-task"));
  EXPECT_EQ(advice_for_nccl_error("Cuda failure 2 'out of memory'"), "");
}

TEST(HiddenGpus, MatterOnlyWithinAMachine) {
  std::vector<GpuSight> ranks{{"one", "a", {"a", "b"}}, {"one", "b", {"a", "b"}}, {"two", "c", {"c"}}};
  EXPECT_EQ(hidden_gpus_note(ranks), "");
  ranks[1].visible = {"b"};
  EXPECT_THAT(hidden_gpus_note(ranks), HasSubstr("Rank 1 cannot see the GPU of rank 0"));
  ranks[0] = ranks[1];
  EXPECT_EQ(hidden_gpus_note(ranks), "");
}

}  // namespace
}  // namespace lockstep
