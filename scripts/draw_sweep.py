"""Draws the results of sweep_shapes.py as one picture: draw_sweep.py sweep.json sweep.svg"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

SIZES = {"hidden": "Hidden units", "batch": "Sequences a batch", "max_length": "Time steps"}
COLOURS = {"bf16": "#0072b2", "fp16": "#009e73", "tf32": "#e69f00", "fp32": "#cc79a7"}
MARKERS = {"lstm": "o", "gru": "^"}


def draw(rows: list[dict[str, Any]], failures: int) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = figure.subplots(1, len(SIZES), sharey=True)
    for panel, (size, label) in zip(panels, SIZES.items(), strict=True):
        for row in rows:
            shape = row["shape"]
            panel.plot(shape[size], row["ratio"], MARKERS[shape["cell"]], color=COLOURS[shape["precision"]], alpha=0.85)
        panel.axhline(1, color="black", linewidth=1)
        panel.set(xscale="log", yscale="log", xlabel=label)
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axis.set_minor_formatter(NullFormatter())
        panel.grid(color="0.9")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("PyTorch's graph replay over Lockstep's step")

    keys = [Line2D([], [], marker="s", linestyle="", color=colour, label=name) for name, colour in COLOURS.items()]
    keys += [Line2D([], [], marker=mark, linestyle="", color="0.4", label=c.upper()) for c, mark in MARKERS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    ratios = [row["ratio"] for row in rows]
    title = f"Speed-up on {len(rows)} random shapes: least {min(ratios):.2f}x, median {statistics.median(ratios):.1f}x"
    title += f"; {failures} more failed to run" if failures else ""
    figure.suptitle(f"{title}\n{'; '.join(sorted({row['setup'] for row in rows}))}", fontsize=11, parse_math=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    rows = list(json.loads(options.results.read_text())["rows"].values())
    measured = [row for row in rows if "ratio" in row and "shape" in row]
    if not measured:
        parser.error(f"{options.results} has no measured shape")
    # The same results give the same file, and its text stays text.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sweep"})
    draw(measured, sum("error" in row for row in rows)).savefig(options.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
