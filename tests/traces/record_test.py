"""record_test.py LOCKSTEP: runs `lockstep record` on PyTorch scripts, on the CPU. It is skipped without PyTorch."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).parents[2] / "examples/pytorch"
SCRIPT = """\
import sys, time, torch
class Samples(torch.utils.data.Dataset):
    def __len__(self): return {steps}
    def __getitem__(self, index): time.sleep(0.1); return torch.rand(4)
model = torch.nn.Linear(4, 1)
{optimizer}
for x in torch.utils.data.DataLoader(Samples()):
    model(x).sum().backward()
    {update}
print("the end", getattr(sys, "customized", False))
"""
WITH_OPTIMIZER = {
    "optimizer": "sgd = torch.optim.SGD(model.parameters(), 0.1); rate = torch.optim.lr_scheduler.StepLR(sgd, 5)",
    "update": "sgd.step(); rate.step()",
}


class Record(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def record(self, flags: list[str], job: list[str]) -> subprocess.CompletedProcess[str]:
        command = [LOCKSTEP, "record", "--json", "--steps", "3", "--warmup", "2", *flags, "--", sys.executable, *job]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(self.folder)}
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def script(self, steps: int, optimizer: str = "", update: str = "model.zero_grad()") -> list[str]:
        (self.folder / "train.py").write_text(SCRIPT.format(steps=steps, optimizer=optimizer, update=update))
        return ["train.py"]

    def explanation(self, outcome: subprocess.CompletedProcess[str]) -> dict[str, Any]:
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return dict(json.loads(outcome.stdout))

    def test_it_names_the_line_and_stops_the_job(self) -> None:
        outcome = self.record(["--out", "out"], self.script(10**6, **WITH_OPTIMIZER))
        result = self.explanation(outcome)
        self.assertEqual(result["steps"], 3)
        self.assertEqual(result["findings"][0]["cause"], "input-bound")
        self.assertIn("train.py:7", result["findings"][0]["advice"])
        self.assertGreaterEqual(result["account"][0]["unprofiled_step_ms"], 100)
        self.assertEqual(sorted(os.listdir(self.folder / "out")), ["rank-0.pt.trace.json.gz", "report.html"])
        self.assertNotIn("UserWarning: Seems like", outcome.stderr)

    def test_a_script_without_an_optimizer_can_run_on_and_keeps_its_own_sitecustomize(self) -> None:
        (self.folder / "sitecustomize.py").write_text("import sys; sys.customized = True")
        outcome = self.record(["--keep-running"], self.script(14))
        self.assertEqual(self.explanation(outcome)["steps"], 3)
        self.assertIn("the end True", outcome.stderr)

    def test_a_script_that_ends_early_gives_what_it_has(self) -> None:
        self.assertEqual(self.explanation(self.record([], self.script(9, **WITH_OPTIMIZER)))["steps"], 2)
        outcome = self.record([], self.script(6, **WITH_OPTIMIZER))
        self.assertEqual(outcome.returncode, 2)
        self.assertIn("ended after 6 steps", outcome.stderr)

    def test_ranks_without_a_sampler_are_found_to_do_the_same_work(self) -> None:
        job = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
        job.append(str(EXAMPLES / "case_4_twice_as_long.py"))
        for flags, found in (([], True), (["--cure"], False)):
            result = self.explanation(self.record([], job + flags))
            self.assertEqual(len(result["account"]), 2)
            self.assertEqual(any(each["cause"] == "duplicated-work" for each in result["findings"]), found)


if __name__ == "__main__":
    if importlib.util.find_spec("torch") is None:
        sys.exit(77)
    LOCKSTEP = os.path.abspath(sys.argv.pop(1))
    unittest.main()
