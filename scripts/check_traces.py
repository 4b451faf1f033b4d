"""Checks the diagnosis of PyTorch jobs against what is known about them. It prints a table, and fails if a row does.

check_traces.py LOCKSTEP planted FOLDER   the recordings that planted_jobs.py made
check_traces.py LOCKSTEP cases [N...]     `lockstep record` on the five examples, and then their cures; needs a GPU
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples/pytorch"
CAUSES = {"1": "input-bound", "2": "allocator-bound", "3": "launch-bound", "4": "duplicated-work", "5": "launch-bound"}
MOST_ERROR = 0.2
NO_FINDING = {"cause": "none", "rank": None, "ms_per_step": 0, "predicted_step_ms": 0}


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def check_planted(lockstep: str, folder: Path) -> bool:
    print(
        "| Job | First finding | Rank | Cost | Step | Unprofiled | Overhead, estimated | Right |\n" + "|---" * 8 + "|"
    )
    passed = True
    for expected in sorted(folder.glob("*/expected")):
        cause, rank, unprofiled_ms = expected.read_text().split()
        result = json.loads(output_of([lockstep, "explain", "--json", str(expected.parent)]))
        first = (result["findings"] or [NO_FINDING])[0]
        right = (first["cause"], str(first["rank"])) == (cause, rank)
        passed &= right
        print(
            f"| {expected.parent.name} | {first['cause']} | {first['rank']} | {first['ms_per_step']:.3g} "
            f"| {result['step_ms']['mean']:.3g} | {unprofiled_ms} | {result['profiler_overhead_ms']:.3g} | {right} |"
        )
    return passed


def check_case(lockstep: str, case: str) -> bool:
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    job = [sys.executable, *launcher * (case == "4"), str(next(EXAMPLES.glob(f"case_{case}_*.py")))]
    with tempfile.TemporaryDirectory() as folder:
        result = json.loads(output_of([lockstep, "record", "--json", "--out", folder, "--", *job]))
    first = (result["findings"] or [NO_FINDING])[0]
    cured_ms = float(output_of([*job, "--cure"]).split(" ms a step")[0].split()[-1])
    error = first["predicted_step_ms"] / cured_ms - 1
    print(
        f"| {case} | {first['cause']} | {result['step_ms']['mean']:.3g} | {result['profiler_overhead_ms']:.3g} "
        f"| {first['predicted_step_ms']:.3g} | {cured_ms:.3g} | {error:+.0%} |",
        flush=True,
    )
    return bool(first["cause"] == CAUSES[case] and abs(error) <= MOST_ERROR)


def main(lockstep: str, what: str, *words: str) -> bool:
    if what == "planted":
        return check_planted(lockstep, Path(words[0]))
    print("| Case | First finding | Step | Overhead | Predicted | Measured | Error |\n" + "|---" * 7 + "|")
    return all([check_case(lockstep, case) for case in words or CAUSES])


sys.exit(__doc__ if len(sys.argv) < 3 else not main(*sys.argv[1:]))
