"""Starts Lockstep's programs for check_diagnosis.py, under the conditions that a check sets up."""

import contextlib
import itertools
import json
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Summary = dict[str, Any]

# Open MPI reads these, so they also hold for the ranks that `lockstep explain --verify` starts.
OVER_TCP = "OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo"


@dataclass(frozen=True)
class Job:
    command: str
    ranks: int = 1
    mbit: int = 0  # a real slow link; it needs root
    one_core: bool = False
    neighbour_on_core: int | None = None  # a busy process there


@contextlib.contextmanager
def busy_neighbour(core: int | None) -> Iterator[None]:
    if core is None:
        yield
        return
    with subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]) as process:
        try:
            yield
        finally:
            process.kill()


@dataclass
class Trials:
    build: Path
    folder: Path
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def words(self, job: Job) -> list[str]:
        program, *flags = shlex.split(job.command)
        words = [str(self.build / program), *flags]
        if job.ranks > 1:
            binding = ["--bind-to", "none"] if job.one_core else []
            words = ["mpirun", "--oversubscribe", *binding, "-np", str(job.ranks), *words]
        if job.one_core:
            words = ["taskset", "-c", "0", *words]
        if job.mbit:
            link = f"ip link set lo up && tc qdisc add dev lo root tbf rate {job.mbit}mbit burst 256kb latency 400ms"
            words = ["unshare", "-n", "sh", "-c", f'{link} && {OVER_TCP} exec "$@"', "sh", *words]
        return words

    def start(self, job: Job) -> tuple[Path, subprocess.Popen[bytes]]:
        out = self.folder / str(next(self.numbers))
        words = [*self.words(job), "--checkpoint-every", "0", "--out", str(out)]
        return out, subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=self.folder)

    def finish(self, out: Path, process: subprocess.Popen[bytes]) -> Summary:
        if process.wait() != 0:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        summary: Summary = json.loads((out / "summary.json").read_text())
        return summary | {"folder": out}

    def run(self, job: Job) -> Summary:
        with busy_neighbour(job.neighbour_on_core):
            return self.finish(*self.start(job))

    def run_watched(self, job: Job) -> tuple[Summary, float]:
        """Also times the step from outside, by when the run writes its steps to metrics.jsonl."""
        out, process = self.start(job)
        metrics = out / "metrics.jsonl"
        growth: list[tuple[float, int]] = [(0, 0)]
        while process.poll() is None:
            time.sleep(0.003)
            if metrics.exists() and (size := metrics.stat().st_size) > growth[-1][1]:
                growth.append((time.monotonic(), size))
        summary = self.finish(out, process)
        text = metrics.read_bytes()
        # A write that ends within a line came as that line was logged. The last may come after the run.
        seen = [(when, text.count(b"\n", 0, size - 1) + 1) for when, size in growth[1:-1]]
        seen = [(when, step) for when, step in seen if step >= summary["warmup_steps"]]
        (began, first), (ended, last) = seen[0], seen[-1]
        # The writes miss a few steps at each end. The logged times say only what share of the whole those were.
        logged = [json.loads(line)["ms"] for line in text.splitlines()]
        timed = logged[summary["warmup_steps"] :]
        return summary, 1e3 * (ended - began) * sum(timed) / sum(logged[first:last]) / len(timed)

    def run_for_peak_mib(self, job: Job) -> tuple[Summary, float]:
        out, process = self.start(job)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        return self.finish(out, process), usage.ru_maxrss / 1024

    def tool(self, arguments: str, mbit: int = 0) -> Summary:
        out = self.folder / str(next(self.numbers))
        words = self.words(Job(f"lockstep {arguments} --json --out {out}", mbit=mbit))
        answer: Summary = json.loads(subprocess.check_output(words, cwd=self.folder))
        return answer
