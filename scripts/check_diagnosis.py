"""Measures how right the account, the findings and the predictions are, and prints Markdown tables.

check_diagnosis.py --device cpu              every check that a CPU can do; a slow link needs root
check_diagnosis.py --device cuda account     one check

It needs an otherwise idle machine with two cores or more.
"""

import argparse
import random
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trial import Job, Summary, Trials

CPU = "train_lstm --device cpu --threads 1 --inputs 64 --outputs 64 --hidden 128 --layers 2 --batch 32 --lengths mixed"
CPU_JOB = f"{CPU} --max-length 30"
GPU = "train_lstm --device cuda"
Row = list[str]


@dataclass(frozen=True)
class Options:
    gpu: bool
    only: str
    repeats: int


@dataclass(frozen=True)
class Case:
    name: str
    job: Job
    cause: str | None = None  # None for a healthy run
    rank: int | None = None
    delay_ms: float = 0
    mended: Job | None = None  # where no flag is the cure: the job without its fault


def cpu_cases() -> list[Case]:
    one, two = Job(f"{CPU_JOB} --steps 30"), Job(f"{CPU_JOB} --steps 40", 2)
    thin = "train_lstm --device cpu --threads 1 --hidden 16 --layers 1"
    images = "train_conv --device cpu --threads 1 --size 128 --channels 1,16,1"
    deep = f"{CPU_JOB} --layers 5 --steps 16"
    long = Job(f"{CPU} --max-length 150 --batch 12 --steps 24", 2)

    def having(job: Job, flags: str) -> Job:
        return replace(job, command=f"{job.command} {flags}")

    return [
        Case("healthy", one),
        Case("healthy", two),
        Case("--no-shard", having(two, "--no-shard"), "duplicated-work"),
        Case("--unbalanced", having(long, "--unbalanced"), "length-imbalance", 0),
        Case("--slow-rank 1:30", having(two, "--slow-rank 1:30"), "straggler", 1, 30, two),
        Case("--slow-loader 1:25 --no-prefetch", having(two, "--slow-loader 1:25 --no-prefetch"), "input-bound", 1, 25),
        Case("--slow-loader 1:90", having(two, "--slow-loader 1:90"), "input-bound", 1, mended=two),
        Case(
            "padded host data",
            Job(f"{thin} --outputs 8 --host-data --no-prefetch --pad-to 500 --steps 20"),
            "input-bound",
        ),
        Case("padded copies", Job(f"{thin} --train waves.ts --pad-to 8000 --no-prefetch --steps 100"), "copy-bound"),
        Case("--raw-allocation", Job(f"{images} --raw-allocation --steps 30"), "allocator-bound"),
        Case("--slow-start 6", having(one, "--slow-start 6 --steps 10"), "startup-dominated"),
        Case("400 Mbit/s link", replace(having(two, "--steps 16"), mbit=400), "slow-link"),
        Case("--no-overlap, 3 Gbit/s link", Job(f"{deep} --no-overlap", 2, mbit=3000), "poor-overlap"),
        Case("a process on rank 1's core", replace(two, neighbour_on_core=1), "straggler", 1, mended=two),
        Case("both ranks on one core", replace(two, one_core=True), "shared-device"),
    ]


def gpu_cases() -> list[Case]:
    ramp = f"{GPU} --steps 400"
    mixed = f"{GPU} --lengths mixed --steps 200"
    return [
        Case("healthy", Job(ramp)),
        Case("healthy, mixed lengths", Job(mixed)),
        Case("healthy, conv", Job("train_conv --steps 200")),
        Case("healthy, mlp", Job("train_mlp")),
        Case("--slow-loader 3 --no-prefetch", Job(f"{ramp} --slow-loader 3 --no-prefetch"), "input-bound", None, 3),
        Case("--host-data", Job(f"{ramp} --host-data --no-prefetch --steps 100"), "input-bound"),
        Case(
            "padded, pageable copies",
            Job(f"{ramp} --train waves.ts --pad-to 4000 --pageable-copies --no-prefetch"),
            "copy-bound",
        ),
        Case("--raw-allocation", Job(f"{ramp} --raw-allocation --steps 100"), "allocator-bound"),
        Case("--lstm-kernel stepwise", Job(f"{ramp} --lstm-kernel stepwise --hidden 128 --steps 50"), "launch-bound"),
        Case("--mlp-kernel launch", Job("train_mlp --mlp-kernel launch --steps 5000"), "launch-bound"),
        Case("rehearsed, batch 16", Job(f"{mixed} --batch 16 --rehearse 2 --link nvlink"), "small-batch"),
        Case("rehearsed, 3.2 GB/s", Job(f"{mixed} --rehearse 2 --link 3.2GB/s,10us --steps 40"), "slow-link"),
        Case(
            "rehearsed, --no-overlap",
            Job(f"{mixed} --batch 512 --rehearse 2 --link 25.6GB/s,10us --no-overlap --steps 60"),
            "poor-overlap",
        ),
        Case("two ranks on one GPU", Job(f"{ramp} --steps 20", 2), "shared-device"),
    ]


def write_waves(path: Path) -> None:
    draw = random.Random(0)
    lines = ["@problemName waves", "@univariate false", "@classLabel true a b", "@data"]
    for sample in range(128):
        channels = [",".join(f"{draw.gauss(sample % 2, 1):.2f}" for _ in range(20)) for _ in range(32)]
        lines.append(":".join([*channels, "ab"[sample % 2]]))
    path.write_text("\n".join(lines) + "\n")


def error(value: float, reference: float) -> str:
    return f"{value / reference - 1:+.1%}"


def step_ms(summary: Summary) -> float:
    return float(summary["step_ms"]["mean"])


def check_account(trials: Trials, options: Options) -> Iterator[Row]:
    yield ["Run", "Ranks", "Step, timed from outside", "Sum of the parts, worst rank", "`other`"]
    jobs = [Job(f"{CPU_JOB} --steps {steps}", ranks) for ranks, steps in ((1, 100), (2, 160), (3, 120))]
    for job in [Job(f"{GPU} --steps 2500"), Job("train_conv --steps 1500")] if options.gpu else jobs:
        summary, outside_ms = trials.run_watched(job)
        sums = [sum(rank["parts"].values()) for rank in summary["account"]]
        worst = max(sums, key=lambda ms: abs(ms - outside_ms))
        other = max(rank["parts"]["other"] / rank["step_ms"] for rank in summary["account"])
        yield [summary["program"], str(job.ranks), f"{outside_ms:.4g} ms", error(worst, outside_ms), f"{other:.2%}"]


def check_kernels(trials: Trials, _options: Options) -> Iterator[Row]:
    phases = ("forward", "backward", "optimizer")
    yield ["Run", "Part", "In the account", "Against CUPTI's clock", "Against its kernels alone"]
    for command in (GPU, f"{GPU} --lengths mixed", "train_conv --batch 3"):
        parts = trials.run(Job(f"{command} --steps 200"))["account"][0]["parts"]
        deep = trials.run(Job(f"{command} --steps 50 --profile deep"))["account"][0]
        for phase in phases:
            busy = sum(kernel["ms"] for kernel in deep["kernels"] if kernel["phase"] == phase)
            ms = parts[phase]
            yield [command, phase, f"{ms:.3g} ms", error(ms, deep["by_cupti"][phase]), error(ms, busy)]


def check_overhead(trials: Trials, _options: Options) -> Iterator[Row]:
    yield ["Run", "`--profile off`", "`--profile on`", "Overhead"]
    times: dict[str, list[float]] = {"off": [], "on": []}
    for depth in ("off", "on") * 3:
        times[depth].append(step_ms(trials.run(Job(f"{GPU} --steps 500 --profile {depth}"))))
    off, on = (statistics.median(times[depth]) for depth in ("off", "on"))
    yield [GPU, f"{off:.4f} ms", f"{on:.4f} ms", error(on, off)]


def check_bounds(trials: Trials, _options: Options) -> Iterator[Row]:
    yield ["Steps", "Peak resident memory", "trace.json", "summary.json", "report.html"]
    for steps in (100_000, 1_000_000):
        job = Job(f"train_mlp --device cpu --threads 1 --mlp-kernel launch --hidden 8 --batch 4 --steps {steps}")
        summary, mib = trials.run_for_peak_mib(job)
        sizes = [(summary["folder"] / name).stat().st_size for name in ("trace.json", "summary.json", "report.html")]
        yield [f"{steps:,}", f"{mib:.1f} MiB", *(f"{size / 1e3:.0f} kB" for size in sizes)]


def before_and_after(trials: Trials, case: Case, summary: Summary) -> tuple[float, float]:
    if case.mended:
        return step_ms(summary), step_ms(trials.run(case.mended))
    verified = trials.tool(f"explain {summary['folder']} --verify --steps {summary['steps']}", case.job.mbit)
    verification = verified["verification"]
    return min(step_ms(summary), verification["repeated_step_ms"]), verification["checks"][0]["measured_step_ms"]


def first_finding(summary: Summary) -> tuple[str | None, int | None]:
    findings = summary["findings"]
    return (findings[0]["cause"], findings[0]["rank"]) if findings else (None, None)


def case_row(trials: Trials, case: Case, repeats: int) -> Row:
    right: list[Summary] = []
    pairs: list[tuple[float, float]] = []
    for _ in range(repeats):
        summary = trials.run(case.job)
        if first_finding(summary) != (case.cause, case.rank):
            print(f"{case.name}: {summary['folder']} says: {summary['verdict']}", file=sys.stderr)
            continue
        right.append(summary)
        if case.cause not in (None, "startup-dominated"):
            pairs.append(before_and_after(trials, case, summary))
    expected = (case.cause or "none") + ("" if case.rank is None else f", rank {case.rank}")
    row = [case.name, str(case.job.ranks), expected, f"{len(right)} of {repeats}", "", "", "", ""]
    if not right:
        return row
    # A machine's neighbours only ever slow it down, so the fastest run of each kind is the least disturbed.
    fastest = min(right, key=step_ms)
    row[4] = f"{step_ms(fastest):.3g}"
    if case.cause:
        cost = fastest["findings"][0]["ms_per_step"]
        row[5] = f"{cost:.3g}" + (f" ({error(cost, case.delay_ms)})" if case.delay_ms else "")
    if pairs:
        predicted = step_ms(fastest) - fastest["findings"][0]["predicted_step_ms"]
        before, after = (min(column) for column in zip(*pairs, strict=True))
        row[6:] = [f"{predicted:.3g}", f"{before - after:.3g} ({error(predicted, before - after)})"]
    return row


def check_causes(trials: Trials, options: Options) -> Iterator[Row]:
    yield ["Run", "Ranks", "First finding", "Right", "Step, ms", "Cost", "Predicted gain", "Measured gain"]
    write_waves(trials.folder / "waves.ts")
    for case in gpu_cases() if options.gpu else cpu_cases():
        if re.search(options.only, f"{case.name} {case.cause}"):
            yield case_row(trials, case, options.repeats)


def check_rehearsal(trials: Trials, options: Options) -> Iterator[Row]:
    yield ["Link", "Two real ranks", "`--rehearse 2`", "`lockstep forecast`"]
    model = f"{CPU_JOB} --hidden 256 --batch 8 --steps 10"
    links = {mbit: f"{mbit / 2:g}Mbit/s,20us" for mbit in (400, 800, 1600)}  # both directions share the rate
    forecast = trials.tool(f"forecast {model} --ranks 2 " + " ".join(f"--link {link}" for link in links.values()))
    for (mbit, link), row in zip(links.items(), forecast["links"], strict=True):
        jobs = (Job(model, 2, mbit), Job(f"{model} --rehearse 2 --link {link}"))
        times = [[step_ms(trials.run(job)) for job in jobs] for _ in range(options.repeats)]
        real, rehearsed = (statistics.median(column) for column in zip(*times, strict=True))
        modelled = (rehearsed, row["two_ranks"]["step_ms"])
        yield [f"{mbit} Mbit/s", f"{real:.0f} ms", *(f"{ms:.0f} ms ({error(ms, real)})" for ms in modelled)]


Check = Callable[[Trials, Options], Iterator[Row]]
CHECKS: dict[str, dict[str, Check]] = {
    "cpu": {"account": check_account, "bounds": check_bounds, "causes": check_causes, "rehearsal": check_rehearsal},
    "cuda": {"account": check_account, "kernels": check_kernels, "overhead": check_overhead, "causes": check_causes},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", help="account, bounds, causes, rehearsal; on a GPU, kernels and overhead")
    parser.add_argument("--device", choices=CHECKS, default="cpu")
    parser.add_argument("--only", default="", help="of the causes, those that match this pattern")
    parser.add_argument("--repeats", type=int, default=3, help="of each cause and link")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the runs")
    arguments = parser.parse_args()
    checks = CHECKS[arguments.device]
    if unknown := set(arguments.checks) - set(checks):
        parser.error(f"--device {arguments.device} has no check {unknown.pop()}")
    options = Options(arguments.device == "cuda", arguments.only, arguments.repeats)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(tempfile.mkdtemp(dir=arguments.keep or scratch))
        trials = Trials(arguments.build.resolve(), folder.resolve())
        for name in arguments.checks or checks:
            print()
            for number, row in enumerate(checks[name](trials, options)):
                print(f"| {' | '.join(row)} |" + ("" if number else "\n" + "|---" * len(row) + "|"), flush=True)


if __name__ == "__main__":
    main()
