"""Times whole runs of a trainer by this script's own clock, and compares that with the parts in their summaries.

    python3 scripts/bench_whole_run.py build/train_lstm --older old/build/train_lstm
    python3 scripts/bench_whole_run.py build/train_lstm --ranks 2 -- --lengths mixed --hidden 1024 --steps 20

The two programs take turns. Each run starts in an empty folder, after the files of the one before have left the disk.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    outside_s: float
    parts_s: dict[str, float]  # empty for a build that does not report them


def time_run(command: list[str], parent: Path) -> Timing:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        os.sync()
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        outside_s = time.perf_counter() - start
        (summary,) = Path(folder).glob("runs/*/summary.json")
        parts_ms = json.loads(summary.read_text(encoding="utf-8")).get("whole_run", {}).get("parts", {})
    return Timing(outside_s, {name: ms / 1e3 for name, ms in parts_ms.items()})


def median_s(timings: list[Timing]) -> float:
    return statistics.median(timing.outside_s for timing in timings)


def describe(name: str, timings: list[Timing]) -> str:
    lines = [f"{name}: median {median_s(timings):.3f} s"]
    for timing in timings:
        line = f"  {timing.outside_s:.3f} s"
        if timing.parts_s:
            total_s = sum(timing.parts_s.values())
            parts = ", ".join(f"{part} {s:.3f}" for part, s in timing.parts_s.items() if s >= 0.0005)
            line += f"; its parts add up to {total_s:.3f} s, {total_s / timing.outside_s - 1:+.1%}: {parts}"
        lines.append(line)
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trainer", type=Path)
    parser.add_argument("flags", nargs="*", help="the trainer's, after --; paths must be absolute")
    parser.add_argument("--older", type=Path, help="the same trainer from another build")
    parser.add_argument("--runs", type=int, default=5, help="of each program (5)")
    parser.add_argument("--ranks", type=int, help="start that many with mpirun")
    parser.add_argument("--folder", type=Path, default=Path(), help="on the disk to write to (the current one)")
    arguments = parser.parse_intermixed_args()

    launcher = ["mpirun", "--oversubscribe", "-np", str(arguments.ranks)] if arguments.ranks else []
    programs = {"this build": arguments.trainer} | ({"the older build": arguments.older} if arguments.older else {})
    timings: dict[str, list[Timing]] = {name: [] for name in programs}
    for _ in range(arguments.runs):
        for name, program in programs.items():
            timings[name].append(time_run([*launcher, str(program.resolve()), *arguments.flags], arguments.folder))

    for name, each in timings.items():
        print(describe(name, each))
    if arguments.older:
        share = median_s(timings["this build"]) / median_s(timings["the older build"])
        print(f"This build takes {share:.2f} of the older one's time.")


if __name__ == "__main__":
    main()
