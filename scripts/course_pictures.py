"""Draws the pictures of the course's lessons from the runs that their commands leave. Needs Matplotlib 3.7.

course_pictures.py runs docs/course/pictures

The ring's picture needs that lesson's benchmark, run with --json, as runs/ring.json. A picture without its runs is
passed over, so you can draw just the lessons that you have run. Those of PyTorch come from the tests' recordings.
"""

import argparse
import gzip
import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

# The report's colours.
COLOURS = {
    "input": "#2c7430",
    "forward": "#7cc4ee",
    "backward": "#0072b2",
    "optimizer": "#332288",
    "exchange": "#e8701a",
    "allocator": "#882255",
    "launch": "#cc79a7",
}
GREY = "#98a1ae"
RECORDINGS = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "traces"
COMPUTE, EXCHANGE, TRACKS = 0, 1, 3  # a trace's track is its thread id modulo their number

Json = dict[str, Any]


def read(path: Path) -> Json:
    document: Json = json.loads(path.read_text())
    return document


def new_figure(height: float) -> Figure:
    return Figure(figsize=(8, height), layout="constrained")


def add_legend(figure: Figure, parts: list[str], labels: dict[str, str] | None = None) -> None:
    labels = labels or {}
    patches = [
        Patch(facecolor=COLOURS[part], edgecolor="white", hatch="///", label="exchange (modelled)")
        if part == "exchange" and part not in labels
        else Patch(facecolor=COLOURS[part], label=labels.get(part, part))
        for part in parts
    ]
    figure.legend(handles=patches, loc="outside upper right", ncols=len(parts), frameon=False)


def typical_step(run: Path, median_ms: float) -> list[Json]:
    """The device's spans in the traced step that is nearest to the median."""
    steps = defaultdict(list)
    for event in read(run / "trace.json")["traceEvents"]:
        if event["ph"] == "X" and event["pid"] == 0 and event["tid"] % TRACKS in (COMPUTE, EXCHANGE):
            steps[event["args"]["step"]].append(event | {"tid": event["tid"] % TRACKS})

    def distance(spans: list[Json]) -> float:
        return abs(sum(float(span["dur"]) for span in spans if span["tid"] == COMPUTE) / 1e3 - median_ms)

    return min(steps.values(), key=distance)


def draw_step(axes: Axes, run: Path, title: str) -> set[str]:
    """Leaves a gap where the compute stream waits for the link. Returns the parts that are wide enough to see."""
    summary = read(run / "summary.json")
    spans = typical_step(run, summary["step_ms"]["median"])
    origin = min(span["ts"] for span in spans)
    spans = [span for span in spans if (span["tid"], span["cat"]) != (COMPUTE, "exchange")]
    for span in spans:
        axes.barh(
            span["tid"],
            span["dur"] / 1e3,
            left=(span["ts"] - origin) / 1e3,
            color=COLOURS.get(span["cat"], GREY),
            edgecolor="white",
            linewidth=0.6,
            hatch="///" if span["cat"] == "exchange" else None,
        )
    name_rows(axes, ["compute", "exchange"] if summary["rehearsed"] else ["compute"])
    axes.set_title(f"{title.format(**summary)}: {summary['step_ms']['median']:.2f} ms", loc="left")
    return {span["cat"] for span in spans if span["dur"] / 1e3 > summary["step_ms"]["median"] / 100}


def timelines(titles: dict[Path, str], height: float, labels: dict[str, str] | None = None) -> Figure:
    figure = new_figure(height)
    rows = figure.subplots(len(titles), sharex=True)
    drawn = set().union(*(draw_step(axes, *run) for axes, run in zip(rows, titles.items(), strict=True)))
    rows[-1].set_xlabel("ms from the start of a typical step")
    add_legend(figure, [part for part in COLOURS if part in drawn], labels)
    return figure


def caching_allocator(runs: Path) -> Figure:
    return timelines({runs / "cached": "With the cache", runs / "raw": "From the driver every time"}, 2.4)


def streams(runs: Path) -> Figure:
    return timelines({runs / "serial": "Exchange after backward", runs / "overlapped": "Exchange beside backward"}, 3)


def buckets(runs: Path) -> Figure:
    return timelines({runs / f"bucket-{mib}": f"{{buckets}} × up to {mib} MiB" for mib in (1, 4, 25, 50, 100)}, 5.4)


def packed_sequences(runs: Path) -> Figure:
    figure = new_figure(2.7)
    box, bars = figure.subplots(1, 2, width_ratios=(2, 3))
    lengths = [round(245 - slot * (245 - 20) / 63) for slot in range(64)]
    box.stairs(lengths, orientation="horizontal", fill=True, color=GREY)
    box.set(xlim=(0, 245), ylim=(64, 0), xlabel="time step", ylabel="sequence", facecolor="#eceef1")
    box.text(40, 20, "data")
    box.text(150, 50, "padding")

    for row, name in enumerate(("packed", "padded")):
        summary, left = read(runs / name / "summary.json"), 0.0
        for part, ms in summary["account"][0]["parts"].items():
            bars.barh(row, ms, left=left, height=0.45, color=COLOURS.get(part, GREY))
            left += ms
        tokens, mib = summary["tokens"] // summary["steps"], summary["memory"]["peak_mib"]
        bars.text(0.05, row - 0.3, f"{name.capitalize()}: {tokens:,} tokens, {left:.2f} ms, {mib:,.0f} MiB")
    bars.set(yticks=[], ylim=(1.4, -0.6), xlabel="ms a step")
    add_legend(figure, ["input", "forward", "backward", "optimizer"])
    return figure


def ring_allreduce(runs: Path) -> Figure:
    rows = read(runs / "ring.json")["results"]
    figure = new_figure(3.2)
    axes = figure.subplots()
    for version, label, part in (
        ("ring", "Lockstep's ring", "exchange"),
        ("MPI_Allreduce", "MPI_Allreduce", "backward"),
    ):
        own = [row for row in rows if row["version"] == version]
        sizes = [row["gb_per_s"] * row["median_us"] * 1e3 for row in own]
        axes.loglog(sizes, [row["median_us"] for row in own], "o-", color=COLOURS[part], label=label)
        axes.set_xticks(sizes, [row["shape"] for row in own])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="message", ylabel="µs an allreduce")
    axes.legend(frameon=False)
    return figure


def recurrence(runs: Path) -> Figure:
    figure = new_figure(3.4)
    axes = figure.subplots()
    halvings = (1, 2, 4, 8)
    for label, part, shapes in (
        ("fewer sequences, as with more GPUs", "exchange", [(64 // cut, 256) for cut in halvings]),
        ("shorter sequences", "backward", [(64, 256 // cut) for cut in halvings]),
    ):
        times = [read(runs / f"shape-{batch}x{steps}/summary.json")["step_ms"]["median"] for batch, steps in shapes]
        axes.semilogx(halvings, times, "o-", color=COLOURS[part], label=label)
        for cut, ms, (batch, steps) in zip(halvings, times, shapes, strict=True):
            if cut > 1 or part == "exchange":
                offset = (4, 6) if part == "exchange" or cut > 2 else (10, -2)
                axes.annotate(f"{batch} × {steps}", (cut, ms), xytext=offset, textcoords="offset points")
    axes.plot(halvings, [times[0] / cut for cut in halvings], ":", color=GREY, label="ideal: time follows the tokens")
    axes.set_xticks(halvings, ["all", "1/2", "1/4", "1/8"])
    axes.minorticks_off()
    axes.set(xlabel="share of the tokens", ylabel="ms a step", xlim=(0.9, 10), ylim=(0, 1.12 * times[0]))
    axes.legend(frameon=False)
    return figure


def sharding(runs: Path) -> Figure:
    folders = {"2, not sharded": "whole", "2": "sharded"} | {str(ranks): f"sharded-{ranks}" for ranks in (4, 8, 16)}
    summaries = [read(runs / folder / "summary.json") for folder in folders.values()]
    figure = new_figure(2.8)
    axes = figure.subplots()
    peaks = [summary["memory"]["peak_mib"] for summary in summaries]
    bars = axes.bar(list(folders), peaks, width=0.55, color=[GREY] + [COLOURS["forward"]] * (len(peaks) - 1))
    axes.bar_label(bars, fmt="%.1f", padding=2)
    floor = 2 * 4 * summaries[0]["parameters"] / 2**20
    axes.axhline(floor, linestyle=":", color="black", label="the weights and their gradients, which are not sharded")
    axes.set(xlabel="ranks", ylabel="a rank's peak memory, MiB", ylim=(0, 1.12 * peaks[0]))
    axes.legend(frameon=False)
    return figure


def compression(runs: Path) -> Figure:
    figure = new_figure(3.2)
    by_step, by_bytes = figure.subplots(1, 2, sharey=True)
    smoothing = 5
    for folder, label, part in (
        ("exact", "exact", "backward"),
        ("factors-8", "PowerSGD, r = 8", "exchange"),
        ("factors-1", "PowerSGD, r = 1", "allocator"),
    ):
        losses = [json.loads(line)["loss"] for line in (runs / folder / "metrics.jsonl").read_text().splitlines()]
        steps = range(smoothing, len(losses) + 1, smoothing)
        means = [statistics.fmean(losses[step - smoothing : step]) for step in steps]
        megabytes = sum(bucket["bytes"] for bucket in read(runs / folder / "summary.json")["bucket_detail"]) / 1e6
        by_step.plot(steps, means, color=COLOURS[part], label=label)
        by_bytes.semilogx([megabytes * step for step in steps], means, color=COLOURS[part])
    by_step.set(xlabel="steps", ylabel="loss")
    by_step.set_ylim(bottom=0)
    by_step.legend(frameon=False)
    by_bytes.set(xlabel="MB that a rank has sent")
    by_bytes.xaxis.set_major_formatter("{x:g}")
    return figure


def contention(runs: Path) -> Figure:
    titles = {"own-core": "A core each", "same-core": "One core for both", "in-turn": "One core, without overlap"}
    labels = {"optimizer": "compression and update"}
    return timelines({runs / folder: title for folder, title in titles.items()}, 4, labels)


def recorded_events(job: str, rank: int = 0) -> list[Json]:
    events = json.loads(gzip.decompress((RECORDINGS / job / f"rank-{rank}.json.gz").read_bytes()))["traceEvents"]
    return sorted((event for event in events if event["ph"] == "X"), key=lambda event: event["ts"])


def draw_events(axes: Axes, row: int, events: list[Json], window: tuple[float, float], colour: str) -> None:
    begin, end = window
    shown = [event for event in events if event["ts"] + event["dur"] > begin and event["ts"] < end]
    spans = [((event["ts"] - begin) / 1e3, event["dur"] / 1e3) for event in shown]
    axes.broken_barh(spans, (row - 0.4, 0.8), facecolor=colour, edgecolor=colour, linewidth=0.2)
    axes.set_xlim(0, (end - begin) / 1e3)


def name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)


def halves(_runs: Path) -> Figure:
    figure = new_figure(3.1)
    jobs = {"healthy-pair-lstm": "An LSTM, with half each", "slow-gpu-transformer": "A transformer: a half and a fifth"}
    shown_us = 170e3
    for axes, (job, title) in zip(figure.subplots(2, sharex=True), jobs.items(), strict=True):
        ranks = [[event for event in recorded_events(job, rank) if event.get("cat") == "kernel"] for rank in (0, 1)]
        # The ranks have one machine's clock. Their profilers start at different times, but they end together.
        end = max(kernels[-1]["ts"] for kernels in ranks)
        for rank, kernels in enumerate(ranks):
            for is_nccl, part in ((True, "exchange"), (False, "backward")):
                chosen = [kernel for kernel in kernels if kernel["name"].startswith("nccl") == is_nccl]
                draw_events(axes, rank, chosen, (end - shown_us, end), COLOURS[part])
        name_rows(axes, ["rank 0", "rank 1"])
        axes.set_title(title, loc="left")
    axes.set_xlabel("ms")
    add_legend(figure, ["backward", "exchange"], {"backward": "compute", "exchange": "NCCL's allreduce"})
    return figure


def pytorch_trace(_runs: Path) -> Figure:
    events = recorded_events("item-conv-stacks")

    def of(category: str) -> list[Json]:
        return [event for event in events if event.get("cat") == category]

    step = [event for event in of("user_annotation") if event["name"].startswith("ProfilerStep")][1]
    window = (step["ts"], step["ts"] + step["dur"])
    figure = new_figure(2.2)
    axes = figure.subplots()
    waits = [call for call in of("cuda_runtime") if call["name"] == "cudaStreamSynchronize"]
    for row, category in enumerate(("cpu_op", "cuda_runtime")):
        waiting = [
            event for event in of(category) if any(0 <= wait["ts"] - event["ts"] < event["dur"] for wait in waits)
        ]
        draw_events(axes, row, of(category), window, COLOURS["forward"])
        draw_events(axes, row, waiting, window, COLOURS["allocator"])
    draw_events(axes, 2, of("kernel"), window, COLOURS["backward"])
    name_rows(axes, ["operators", "CUDA calls", "GPU"])
    axes.set_xlabel("ms from the start of the step")
    labels = {"forward": "the host at work", "allocator": "the host waiting, in .item()", "backward": "kernels"}
    add_legend(figure, list(labels), labels)
    return figure


PICTURES: list[Callable[[Path], Figure]] = [
    packed_sequences,
    caching_allocator,
    streams,
    buckets,
    ring_allreduce,
    recurrence,
    sharding,
    compression,
    contention,
    halves,
    pytorch_trace,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("pictures", type=Path)
    options = parser.parse_args()
    options.pictures.mkdir(parents=True, exist_ok=True)
    matplotlib.rcParams.update(
        {
            "svg.fonttype": "none",
            "svg.hashsalt": "lockstep",
            "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
            "axes.titlesize": "medium",
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
    for draw in PICTURES:
        path = options.pictures / f"{draw.__name__.replace('_', '-')}.svg"
        try:
            draw(options.runs).savefig(path, metadata={"Date": None})
            print(f"Drew {path}")
        except FileNotFoundError as absent:
            print(f"Passed over {path}: there is no {absent.filename}")


if __name__ == "__main__":
    main()
