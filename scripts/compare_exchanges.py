#!/usr/bin/env python3
"""Times the transports and exchanges on one GPU, and prints Markdown tables of mean steps.

compare_exchanges.py                 all the tables
compare_exchanges.py --table halves  two halves of the GPU against one half, and each beside its rehearsal
compare_exchanges.py --table links   one whole GPU against two, rehearsed over modelled links
compare_exchanges.py --table turns   two ranks that take turns on the GPU, with the trainer's defaults

Further flags go to the trainer. None of the figures is a measurement of two GPUs.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from trial import Summary

WORKLOAD = "--lengths mixed --batch 128"
LATE_STEPS = 100
HALVES = [
    ("ipc", ""),
    ("host", ""),
    ("host", "--exchange sharded --grad-precision bf16"),
    ("nccl", "--exchange powersgd"),
    ("nccl", ""),
]
LINKS = ["pcie3x4", "pcie4x16+host", "pcie4x16+p2p"]
EXCHANGES = ["", "--comm host --exchange sharded --grad-precision bf16", "--exchange powersgd"]


@dataclass
class Bench:
    build: Path
    folder: Path
    trainer_flags: list[str]

    def output_of(self, words: list[str]) -> str:
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout

    def on_halves(self, ranks: int) -> list[str]:
        return [str(self.build / "lockstep"), "split", "--parts", "2", "--ranks", str(ranks), "--"]

    def train(self, launcher: list[str], flags: str) -> Summary:
        trainer = [str(self.build / "train_lstm"), "--device", "cuda", "--json", "--checkpoint-every", "0"]
        output = ["--out", str(self.folder / "run"), "--overwrite"]
        words = [*launcher, *trainer, *output, *flags.split(), *self.trainer_flags]
        summary: Summary = json.loads(self.output_of(words))
        steps = (self.folder / "run/metrics.jsonl").read_text().splitlines()
        summary["late_loss"] = statistics.mean(json.loads(step)["loss"] for step in steps[-LATE_STEPS:])
        return summary

    def measured_link(self, transport: str) -> Path:
        file = self.folder / f"{transport}.json"
        if not file.exists():
            doctor = [str(self.build / "lockstep"), "doctor", "--comm", transport, "--json"]
            file.write_text(self.output_of([*self.on_halves(2), *doctor]))
        return file


def step_ms(summary: Summary) -> float:
    return float(summary["step_ms"]["mean"])


def losses(summary: Summary) -> tuple[str, str]:
    return f"{summary['final_loss']:.4f}", f"{summary['late_loss']:.4f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def halves(bench: Bench) -> None:
    one = bench.train(bench.on_halves(1), WORKLOAD)
    title = f"Parts of one GPU: each rank has a {one['device_name']}"
    columns = ("Step, ms", "Speed-up", "Final loss", f"Mean of the last {LATE_STEPS}")
    print_head(title, "Ranks", *columns, "Rehearsed on one half, ms", "Its error")
    print_row("One half", f"{step_ms(one):.2f}", "", *losses(one), "", "")
    for transport, exchange in HALVES:
        flags = f"--comm {transport} {exchange}".strip()
        two = bench.train(bench.on_halves(2), f"{WORKLOAD} {flags}")
        rehearsal = f"{WORKLOAD} {flags} --steps 100 --rehearse 2 --link {bench.measured_link(transport)}"
        rehearsed = step_ms(bench.train(bench.on_halves(1), rehearsal))
        real = step_ms(two)
        measured = (f"{real:.2f}", f"{step_ms(one) / real:.2f}x", *losses(two))
        print_row(f"Two halves, `{flags}`", *measured, f"{rehearsed:.2f}", f"{rehearsed / real - 1:+.0%}")


def links(bench: Bench) -> None:
    one = bench.train([], f"{WORKLOAD} --steps 100")
    title = f"Two GPUs rehearsed on one {one['device_name']}, which alone takes {step_ms(one):.2f} ms a step"
    print_head(title, "Modelled link", *[f"`{flags}`" if flags else "Allreduce" for flags in EXCHANGES])
    for link in LINKS:
        rehearsal = f"{WORKLOAD} --steps 100 --rehearse 2 --link {link}"
        times = [step_ms(bench.train([], f"{rehearsal} {flags}")) for flags in EXCHANGES]
        print_row(f"`{link}`", *[f"{ms:.2f} ms, {step_ms(one) / ms:.2f}x" for ms in times])


def turns(bench: Bench) -> None:
    print_head("The trainer's defaults on one GPU", "Ranks", "Transport", "Step, ms")
    for ranks in (1, 2):
        summary = bench.train(["mpirun", "-np", str(ranks)], "")
        print_row(str(ranks), summary["comm"], f"{step_ms(summary):.2f}")


def main() -> None:
    tables = {table.__name__: table for table in (halves, links, turns)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with the programs")
    parser.add_argument("--table", choices=tables, action="append")
    options, trainer_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.table or tables:
            tables[name](Bench(options.build.resolve(), Path(folder), trainer_flags))


if __name__ == "__main__":
    main()
