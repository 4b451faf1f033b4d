"""Times Lockstep's training step and PyTorch's, one after the other on this machine, and prints a Markdown table.

compare_pytorch.py                     the reference shapes
compare_pytorch.py --suite hidden      a sweep of hidden sizes
compare_pytorch.py --suite models      the MLP, the convolutions and the attention autoencoder
compare_pytorch.py --suite cpu         the default model on one CPU thread

Further flags, such as --lstm-kernel persistent, go to the trainer.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from workloads import Attention, Conv, Lstm, Mlp, Workload

SUITES: dict[str, dict[str, Workload]] = {
    "reference": {
        **{shape: Lstm(shape) for shape in ("ramp", "mixed", "full")},
        "small": Lstm(inputs=24, hidden=128, layers=2, outputs=8, batch=256, max_length=100),
        "long": Lstm(inputs=8, hidden=256, layers=1, outputs=8, batch=16, max_length=1344),
        "wide": Lstm(hidden=1024),
    },
    "hidden": {f"hidden {size}": Lstm(hidden=size) for size in (96, 100, 160, 200, 257, 320, 384, 450, 511)},
    "models": {"mlp": Mlp(), "conv": Conv(), "attention": Attention()},
    "cpu": {"ramp": Lstm("ramp", precision="fp32", device="cpu")},
}


def median_ms(step: Callable[[], None], work: Workload) -> float:
    warmup, repeats = (3, 12) if work.device == "cuda" else (1, 3)
    times = []
    for _ in range(warmup + repeats):
        start = time.perf_counter()
        for _ in range(work.steps_a_timing):
            step()
        if work.device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3 / work.steps_a_timing)
    return statistics.median(times[warmup:])


def as_graph(step: Callable[[], None]) -> Callable[[], None]:
    """Valid only while the lengths never change, which real data does not allow."""
    side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def time_pytorch(work: Workload) -> dict[str, float]:
    """PyTorch at its best: one batch already on the device, fused Adam, and in bf16 no fp32 copy of anything."""
    on_gpu = work.device == "cuda"
    held_before = torch.cuda.memory_allocated() if on_gpu else 0
    net, loss = work.build()
    optimizer = work.optimizer(net)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(loss())
        optimizer.step()

    figures = {"eager": median_ms(step, work)}
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
        step()
        figures["peak_mib"] = (torch.cuda.max_memory_allocated() - held_before) / 2**20
        figures["graph"] = median_ms(as_graph(step), work)
    return figures


def time_lockstep(build: Path, work: Workload, extra_flags: list[str]) -> dict[str, Any]:
    flags = work.flags() + (
        ["--steps", str(work.steps)] if work.device == "cuda" else ["--steps", "6", "--threads", "1"]
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [str(build / work.program), *flags, *extra_flags, "--out", folder, "--json"]
        summary: dict[str, Any] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return summary


def row_for(name: str, ours: dict[str, Any], theirs: dict[str, float]) -> str:
    ms = ours["step_ms"]["median"]
    cells = [name, ours.get("kernel") or ours.get("lstm_kernel") or "", f"{ms:#.3g}"]
    cells += [
        f"{theirs[mode]:#.3g} ({theirs[mode] / ms:.1f}x)" if mode in theirs else "" for mode in ("eager", "graph")
    ]
    cells += [f"{ours['memory']['peak_mib']:.0f}", f"{theirs['peak_mib']:.0f}" if "peak_mib" in theirs else ""]
    return f"| {' | '.join(cells)} | {ours['memory']['driver_allocations_after_warmup']} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with the trainers (build)")
    parser.add_argument("--suite", choices=SUITES, action="append", help="may be repeated (reference, or cpu)")
    parser.add_argument("--only", action="append", metavar="NAME", help="just this row; may be repeated")
    options, extra_flags = parser.parse_known_args()
    suites = options.suite or ["reference" if torch.cuda.is_available() else "cpu"]
    rows = [row for suite in suites for row in SUITES[suite].items() if not options.only or row[0] in options.only]
    if not rows:
        parser.error(f"--only matches no row of the suite; it has {', '.join(SUITES[suites[0]])}")
    for program in (options.build / work.program for _, work in rows):
        if not program.exists():
            parser.error(f"{program} does not exist; build Lockstep first, or give --build")
    if suites != ["cpu"] and not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU; only --suite cpu can run")

    warnings.filterwarnings("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__}, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'no GPU'}\n")
    print(
        "| Workload | Kernel | Lockstep ms | PyTorch eager ms | PyTorch graph ms | MiB | PyTorch MiB | Late mallocs |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name, work in rows:
        print(row_for(name, time_lockstep(options.build.resolve(), work, extra_flags), time_pytorch(work)), flush=True)


if __name__ == "__main__":
    main()
