"""Times Lockstep's training step and PyTorch's, one after the other on this machine, and prints a Markdown table.

compare_pytorch.py                     the reference shapes
compare_pytorch.py --suite shapes      wide layers, large batches, the other precisions and the GRU
compare_pytorch.py --suite files --turbofan turbofan_train.csv
                                       windows from that table, beside built-in data of their shape
compare_pytorch.py --suite hidden      a sweep of hidden sizes
compare_pytorch.py --suite models      the MLP, the convolutions and the attention autoencoder
compare_pytorch.py --suite cpu         the default model on one CPU thread

Further flags, such as --lstm-kernel persistent, go to the trainer.
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch
from step_timing import Row, compare, prepare_pytorch, save_row
from workloads import Attention, Conv, Lstm, Mlp, Windows, Workload

DAILY = Lstm("full", inputs=32, hidden=256, layers=1, outputs=8, batch=256, max_length=365, unidirectional=True)
WINDOWS = {
    "small": Windows(hidden=32, batch=256, max_length=30),
    "large": Windows(hidden=128, batch=2048, max_length=100),
    "256": Windows(hidden=256, batch=256, max_length=120, unidirectional=True),
}
SUITES: dict[str, dict[str, Workload]] = {
    "reference": {
        **{shape: Lstm(shape) for shape in ("ramp", "mixed", "full")},
        "small": Lstm(inputs=24, hidden=128, layers=2, outputs=8, batch=256, max_length=100),
        "long": Lstm(inputs=8, hidden=256, layers=1, outputs=8, batch=16, max_length=1344),
        "wide": Lstm(hidden=1024),
    },
    "shapes": {
        "h768": Lstm(hidden=768),
        "h1536": Lstm(hidden=1536, layers=2),
        "b1024": Lstm(batch=1024),
        "b512full": Lstm("full", batch=512),
        "b256h1024": Lstm("full", batch=256, hidden=1024, layers=2, max_length=100),
        **{f"mixed-{precision}": Lstm(precision=precision) for precision in ("fp16", "tf32", "fp32")},
        "daily": DAILY,
        "daily-fp32": replace(DAILY, precision="fp32"),
        "mixed-gru": Lstm(cell="gru"),
    },
    "files": {f"{data}-{name}": work for name, work in WINDOWS.items() for data in ("file", "built-in")},
    "hidden": {f"hidden {size}": Lstm(hidden=size) for size in (96, 100, 160, 200, 257, 320, 384, 450, 511)},
    "models": {"mlp": Mlp(), "conv": Conv(), "attention": Attention()},
    "cpu": {"ramp": Lstm("ramp", precision="fp32", device="cpu")},
}


def line_for(name: str, row: Row) -> str:
    ms, theirs, memory = row["ms"], row["pytorch"], row["memory"]
    cells = [name, row["kernel"], f"{ms:#.3g}"]
    cells += [
        f"{theirs[mode]:#.3g} ({theirs[mode] / ms:.2f}x)" if mode in theirs else "" for mode in ("eager", "graph")
    ]
    cells += [f"{memory['peak_mib']:.0f}", f"{theirs['peak_mib']:.0f}" if "peak_mib" in theirs else ""]
    return f"| {' | '.join(cells)} | {memory['driver_allocations_after_warmup']} |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with the trainers (build)")
    parser.add_argument("--suite", choices=SUITES, action="append", help="may be repeated (reference, or cpu)")
    parser.add_argument("--only", action="extend", nargs="+", metavar="NAME", help="just these rows")
    parser.add_argument("--turbofan", type=Path, metavar="FILE", help="the table for --suite files")
    parser.add_argument("--results", type=Path, metavar="FILE", help="a JSON file that gets each row as it is measured")
    parser.add_argument("--no-eager", action="store_true", help="leave out PyTorch's eager step and its memory")
    options, extra_flags = parser.parse_known_args()
    suites = options.suite or ["reference" if torch.cuda.is_available() else "cpu"]
    rows = [row for suite in suites for row in SUITES[suite].items()]
    if unknown := set(options.only or ()) - dict(rows).keys():
        parser.error(f"there is no row {', '.join(sorted(unknown))}; these suites have {', '.join(dict(rows))}")
    rows = [row for row in rows if not options.only or row[0] in options.only]
    for index, (name, work) in enumerate(rows):
        if not (options.build / work.program).exists():
            parser.error(f"{options.build / work.program} does not exist; build Lockstep first, or give --build")
        if isinstance(work, Windows) and name.startswith("file-"):
            if not (options.turbofan and options.turbofan.is_file()):
                parser.error(f"{name} needs --turbofan, the path of the turbofan training table")
            rows[index] = name, replace(work, train=options.turbofan)
    if suites != ["cpu"] and not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU; only --suite cpu can run")

    setup = prepare_pytorch()
    print(f"{setup}\n")
    print(
        "| Workload | Kernel | Lockstep ms | PyTorch eager ms | PyTorch graph ms | MiB | PyTorch MiB | Late mallocs |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    status = 0
    for name, work in rows:
        try:
            row = compare(options.build, work, extra_flags, eager=not options.no_eager)
            print(line_for(name, row), flush=True)
        except (subprocess.CalledProcessError, torch.OutOfMemoryError) as error:
            row, status = {"error": str(error)}, 1
            print(f"| {name} | failed: {error} |", flush=True)
        save_row(options.results, setup, name, row)
    return status


if __name__ == "__main__":
    sys.exit(main())
