"""The kernel lab's solution on a GPU. It is skipped without one."""

import shutil
import sys
import unittest

from student import StudentTest, solution_of


@unittest.skipUnless(shutil.which("nvidia-smi"), "there is no NVIDIA driver")
class KernelLab(StudentTest):
    def test_each_stage_matches_cublas_and_the_last_trains(self) -> None:
        verdict = self.verdict_on(solution_of("kernel"))
        self.assertTrue(verdict["passed"], verdict)
        if verdict["checks_skipped"] > 0:
            self.skipTest(verdict["checks"][-1]["message"])
        self.assertEqual(sum("TFLOP/s" in check["message"] for check in verdict["checks"]), 4)
        self.assertEqual([run["name"] for run in verdict["runs"]], ["yours", "engine"])


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    sys.exit(77 if result.skipped else not result.wasSuccessful())
