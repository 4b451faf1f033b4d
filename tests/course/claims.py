"""Judges what a lesson claims. A claim is a Python expression, which names a run by its folder in runs/."""

import ast
import json
import statistics
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Runs:
    """Its public methods are the functions that a claim may call."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _read(self, run: str, file: str) -> str:
        return (self._folder / "runs" / run / file).read_text(encoding="utf-8")

    def summary(self, run: str) -> Json:
        document: Json = json.loads(self._read(run, "summary.json"))
        return document

    def case(self, run: str) -> Json:
        document: Json = json.loads(self._read(run, "case.json"))
        return document

    def outcome(self, run: str, cause: str) -> str:
        return str({each["cause"]: each["outcome"] for each in self.case(run)["outcomes"]}[cause])

    def case_step(self, run: str, name: str) -> float:
        return float({each["name"]: each["step_ms"] for each in self.case(run)["runs"]}[name])

    def step(self, run: str) -> float:
        return float(self.summary(run)["step_ms"]["median"])

    def account(self, run: str, rank: int = 0) -> Json:
        entry: Json = self.summary(run)["account"][rank]
        return entry

    def part(self, run: str, name: str, rank: int = 0) -> float:
        return float(self.account(run, rank)["parts"][name])

    def hidden(self, run: str) -> float:
        return float(self.account(run)["hidden_exchange_ms"])

    def transfer(self, run: str) -> float:
        return float(sum(bucket["transfer_ms"] for bucket in self.summary(run)["bucket_detail"]))

    def sent(self, run: str) -> float:
        return float(sum(bucket["bytes"] for bucket in self.summary(run)["bucket_detail"]))

    def peak(self, run: str) -> float:
        return float(self.summary(run)["memory"]["peak_mib"])

    def loss(self, run: str, last_steps: int = 1) -> float:
        lines = self._read(run, "metrics.jsonl").splitlines()[-last_steps:]
        return statistics.fmean(json.loads(line)["loss"] for line in lines)

    def first_finding(self, run: str) -> str:
        """As in "slow-link", or "straggler 1" with the rank at fault. Start-up is no part of a step."""
        for finding in self.summary(run)["findings"]:
            if finding["cause"] != "startup-dominated":
                return str(finding["cause"]) + ("" if finding["rank"] is None else f" {finding['rank']}")
        return "none"


def near(value: float, wanted: float, share: float) -> bool:
    return abs(value - wanted) <= share * abs(wanted)


def claim_fault(claim: str, folder: Path, printed: str) -> str | None:
    runs = Runs(folder)
    names = {name: getattr(runs, name) for name in dir(runs) if not name.startswith("_")}
    names |= {"near": near, "printed": " ".join(printed.split())}
    try:
        if eval(claim, names):
            return None
        tree = ast.parse(claim, mode="eval").body
        terms = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else getattr(tree, "args", [])
        values = [eval(ast.unparse(term), names) for term in terms]
    except (OSError, LookupError) as error:
        return f"{claim} cannot be judged: {error}"
    shown = (f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)
    return f"{claim} is false: {' and '.join(shown)}"
