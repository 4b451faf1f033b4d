"""lab_test.py LAB: its starter fails as its page says, its solution passes, and its typical mistakes are caught."""

import re
import sys
import unittest

from mistakes import MISTAKES
from student import LOCKSTEP, PAGES, ROOT, StudentTest, edited, solution_of


class Lab(StudentTest):
    def setUp(self) -> None:
        super().setUp()
        self.environment["CUDA_VISIBLE_DEVICES"] = ""  # gpu_test.py has what needs one
        self.page = (PAGES / f"{LAB}.md").read_text(encoding="utf-8")

    def test_the_starter_compiles_and_fails_as_its_page_says(self) -> None:
        commands, promised = re.findall(r"```sh\n(.*?)```.*?```text\n(.*?)```", self.page, re.DOTALL)[0]
        (self.folder / "build").symlink_to(LOCKSTEP.parent)
        done = self.run_words("bash", "-ec", commands)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("ok       The file compiles\n", done.stdout)
        self.assertIn("FAILED", promised)
        self.assertIn(promised, done.stdout)
        self.assertNotIn("The compiler warned", done.stdout)

        starter = (self.folder / f"{LAB}.cpp").read_text(encoding="utf-8")
        self.assertEqual(starter, (ROOT / f"labs/starters/{LAB}.cpp").read_text(encoding="utf-8"))
        self.assertLess(starter.count("\n"), 100)

    def test_the_solution_passes_and_trains(self) -> None:
        verdict = self.verdict_on(solution_of(LAB), "--out", "kept")
        self.assertTrue(verdict["passed"], verdict)
        self.assertEqual((verdict["lab"], verdict["warnings"]), (LAB, ""))
        if LAB == "kernel":
            return self.check_counts(verdict["checks"])
        self.assertEqual(verdict["checks_passed"], len(verdict["checks"]))
        self.assertIn("yours", (self.folder / "kept/report.html").read_text(encoding="utf-8"))
        runs = {run["name"]: run for run in verdict["runs"]}
        yours = runs["yours"]
        self.assertAlmostEqual(sum(yours["parts"].values()), yours["step_ms"], delta=0.01 * yours["step_ms"])

        # What each page tells the student to find in the table, as far as that is no time.
        if LAB == "compression":
            self.assertLess(yours["final_loss"], 0.9 * runs["no-feedback"]["final_loss"])
        else:
            self.assertAlmostEqual(yours["final_loss"] / runs["engine"]["final_loss"], 1, delta=1e-3)
        if LAB == "allocator":
            calls = "driver_allocations_after_warmup"
            self.assertLess(100 * yours[calls], runs["no-cache"][calls])
        if LAB == "buckets":
            self.assertGreater(yours["hidden_exchange_ms"], 10 * runs["no-overlap"]["hidden_exchange_ms"])
        if LAB == "sharded":
            self.assertAlmostEqual(runs["unsharded"]["peak_mib"] - yours["peak_mib"], 6, delta=0.1)

    def check_counts(self, checks: list[dict[str, str]]) -> None:
        counted = [re.search(r"load (\d+) values in (\d+) sectors", check["message"]) for check in checks]
        rows = [f"| {int(found[1]):,} | {int(found[2]):,} |" for found in counted if found]
        self.assertEqual(len(rows), 4)
        for row in rows:
            self.assertIn(row, self.page)
        self.assertEqual([check["status"] for check in checks[-5:]], 5 * ["skipped"])

    def test_typical_mistakes_are_caught(self) -> None:
        self.assertGreaterEqual(len(MISTAKES[LAB]), 2)
        self.environment["CUDACXX"] = "false"  # nvcc takes long, and the other two tests use it
        for mistake in MISTAKES[LAB]:
            with self.subTest(mistake.name):
                failure = self.failure_of(edited(solution_of(LAB), mistake.old, mistake.new))
                self.assertEqual(failure["name"], mistake.check, failure)
                self.assertIn(mistake.message, failure["message"])


if __name__ == "__main__":
    LAB = sys.argv.pop(1)
    unittest.main()
