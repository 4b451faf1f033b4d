"""Draws the pictures of the course's lessons from the runs that their commands leave. Needs Matplotlib.

course_pictures.py runs docs/course/pictures

The ring's picture needs that lesson's benchmark, run with --json, as runs/ring.json. A picture without its runs is
passed over, so you can draw just the lessons that you have run.
"""

import argparse
import json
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
COMPUTE, EXCHANGE, TRACKS = 0, 1, 3  # a trace's track is its thread id modulo their number

Json = dict[str, Any]


def read(path: Path) -> Json:
    document: Json = json.loads(path.read_text())
    return document


def new_figure(height: float) -> Figure:
    return Figure(figsize=(8, height), layout="constrained")


def add_legend(figure: Figure, parts: list[str]) -> None:
    patches = [
        Patch(facecolor=COLOURS[part], edgecolor="white", hatch="///", label="exchange (modelled)")
        if part == "exchange"
        else Patch(facecolor=COLOURS[part], label=part)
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
            hatch="///" if span["tid"] == EXCHANGE else None,
        )
    lanes = ["compute", "exchange"] if summary["rehearsed"] else ["compute"]
    axes.set_yticks(range(len(lanes)), lanes)
    axes.set_ylim(len(lanes) - 0.4, -0.6)
    axes.set_title(f"{title.format(**summary)}: {summary['step_ms']['median']:.2f} ms", loc="left")
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    return {span["cat"] for span in spans if span["dur"] / 1e3 > summary["step_ms"]["median"] / 100}


def timelines(titles: dict[Path, str], height: float) -> Figure:
    figure = new_figure(height)
    rows = figure.subplots(len(titles), sharex=True)
    drawn = set().union(*(draw_step(axes, *run) for axes, run in zip(rows, titles.items(), strict=True)))
    rows[-1].set_xlabel("ms from the start of a typical step")
    add_legend(figure, [part for part in COLOURS if part in drawn])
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


PICTURES: list[Callable[[Path], Figure]] = [
    packed_sequences,
    caching_allocator,
    streams,
    buckets,
    ring_allreduce,
    recurrence,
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
