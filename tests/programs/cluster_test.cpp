// Slurm and apt, with scripts and variables in their place.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class WithMocks : public ProgramTest {
 protected:
  void mock(const std::string& name, const std::string& script) const {
    permissions(folder_.write(name, "#!/bin/sh\n" + script + "\n"), std::filesystem::perms::owner_all);
  }

  Outcome run_script(const std::string& path, const std::string& arguments) const {
    return shell(fmt::format("env PATH=\"$PWD:$PATH\" bash '{}' {}", (source_folder() / path).string(), arguments));
  }
};

using Slurm = WithMocks;
using NvidiaPackages = WithMocks;

TEST_F(Slurm, TasksThatMpiHasNotJoinedAreNoticed) {
  const std::string trainer = program("train_mlp --device cpu --steps 1");
  const auto as_task = [&](const std::string& variables, const std::string& start) {
    folder_.write("task.sh", fmt::format("export SLURM_STEP_NUM_TASKS=4 SLURM_TASK_PID=$$ {}\n{} {}\nexit $?",
                                         variables, start, trainer));
    return shell("sh task.sh");
  };
  const Outcome direct = as_task("", "exec");
  EXPECT_EQ(direct.status, 2);
  EXPECT_THAT(direct.err, HasSubstr("srun started 4 tasks, but MPI has not joined them"));
  EXPECT_THAT(direct.err, HasSubstr("--mpi=pmix"));

  const Outcome scripted = as_task("", "");
  EXPECT_EQ(scripted.status, 0);
  EXPECT_THAT(scripted.out + scripted.err, HasSubstr("srun started 4 tasks"));

  for (const Outcome& fine : {as_task("SLURM_STEP_NUM_TASKS=1", "exec"), as_task("SLURM_PTY_PORT=1", ""),
                              as_task("", mpirun_command() + " -np 1"), as_task("", mpirun_command() + " -np 2")}) {
    EXPECT_EQ(fine.status, 0) << fine.err;
    EXPECT_THAT(fine.out + fine.err, ::testing::Not(HasSubstr("srun")));
  }
}

TEST_F(Slurm, TheBatchScriptRefusesToFallBackOnTheCpu) {
  mock("srun",
       R"(while [ "${1#--}" != "$1" ]; do shift; done; CUDA_VISIBLE_DEVICES= ASAN_OPTIONS=detect_leaks=0 exec "$@")");
  const std::string job = fmt::format("'{}/train_mlp' --steps 1 --out run", programs_folder().string());
  const Outcome outcome = run_script("examples/train.sbatch", job);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("--device cuda: "));
  EXPECT_EQ(run_script("examples/train.sbatch", job + " --device cpu").status, 0);
}

TEST_F(NvidiaPackages, SuitTheToolkitAndTheGpus) {
  const auto packages = [&](const char* library) {
    return run_script("scripts/nvidia_packages.sh", fmt::format("{} ./nvcc", library)).out;
  };
  mock("nvcc", "echo 'Cuda compilation tools, release 12.9, V12.9.86'");
  mock("dpkg-query", "exit 1");
  EXPECT_EQ(packages("nccl"), "libnccl2=*+cuda12.?\nlibnccl-dev=*+cuda12.?\n");
  mock("dpkg-query", "printf 'installed 2.28.3-1+cuda13.0'");
  EXPECT_EQ(packages("nccl"), "libnccl2=*+cuda12.?\nlibnccl-dev=*+cuda12.?\n");
  mock("dpkg-query", "printf 'installed 2.25.1-1+cuda12.8'");
  EXPECT_EQ(packages("nccl"), "libnccl-dev=2.25.1-1+cuda12.8\n");
  mock("dpkg-query", "[ $1 = --search ] && echo 'nvidia-cuda-toolkit: /usr/bin/nvcc'");
  EXPECT_EQ(packages("nccl"), "libnccl-dev\n");

  mock("nvidia-smi", "echo 7.5; echo 12.0");
  EXPECT_EQ(packages("cudnn"), "libcudnn9-dev-cuda-12\n");
  mock("nvidia-smi", "echo 8.6; echo 7.0");
  EXPECT_EQ(packages("cudnn"),
            "libcudnn9-cuda-12=9.10.*\nlibcudnn9-headers-cuda-12=9.10.*\nlibcudnn9-dev-cuda-12=9.10.*\n");
}

}  // namespace
}  // namespace lockstep::testing
