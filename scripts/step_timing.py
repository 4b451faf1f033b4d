"""Times one workload's training step in Lockstep and in PyTorch, and keeps such timings in a JSON file."""

import functools
import gc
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
from workloads import Workload

Row = dict[str, Any]


def median_ms(step: Callable[[], None], work: Workload) -> float:
    """Of 12 timings after one to warm up, or of as few as 3 if they take over 0.3 s."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 13 and sum(times[1:]) < 0.3):
        start = time.perf_counter()
        for _ in range(work.steps_a_timing):
            step()
        if work.device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e3 / work.steps_a_timing


def graph_ms(step: Callable[[], None], work: Workload) -> float:
    """A graph is valid only while the lengths never change, which real data does not allow."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return median_ms(graph.replay, work)


def warm_up(step: Callable[[], None]) -> None:
    """The first step makes the optimizer's state. Before a capture it has to run on a stream of its own."""
    side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.synchronize()


@functools.cache
def time_pytorch(work: Workload, eager: bool) -> dict[str, float]:
    """PyTorch at its best: one batch already on the device, fused Adam, and in 16 bits no fp32 copy of anything."""
    torch.backends.cuda.matmul.allow_tf32 = work.precision == "tf32"
    torch.backends.cudnn.allow_tf32 = work.precision in ("tf32", "default")
    on_gpu = work.device == "cuda"
    held_before = torch.cuda.memory_allocated() if on_gpu else 0
    net, loss = work.build()
    optimizer = work.optimizer(net)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(loss())
        optimizer.step()

    if not on_gpu:
        return {"eager": median_ms(step, work)}
    figures = {}
    if eager:
        step()
        torch.cuda.reset_peak_memory_stats()
        figures["eager"] = median_ms(step, work)
        figures["peak_mib"] = (torch.cuda.max_memory_allocated() - held_before) / 2**20
    warm_up(step)
    return figures | {"graph": graph_ms(step, work)}


def time_lockstep(build: Path, work: Workload, steps: int, extra_flags: list[str]) -> dict[str, Any]:
    flags = [*work.flags(), "--steps", str(steps), "--checkpoint-every", "0", "--json"]
    flags += ["--threads", "1"] if work.device == "cpu" else []
    with tempfile.TemporaryDirectory() as folder:
        command = [str(build.resolve() / work.program), *flags, *extra_flags, "--out", folder]
        summary: dict[str, Any] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return summary


def compare(build: Path, work: Workload, extra_flags: list[str], eager: bool) -> Row:
    """Without `eager`, PyTorch's eager step and its memory are measured only on a CPU."""
    started = time.perf_counter()
    mode = "graph" if work.device == "cuda" else "eager"
    try:
        timings = {peer.precision: time_pytorch(peer, eager) for peer in work.peers()}
    finally:
        gc.collect()
        torch.cuda.empty_cache()
    precision = min(timings, key=lambda each: timings[each][mode])
    theirs = timings[precision]
    # As many steps as PyTorch takes in about a second. The trainer leaves the first 10 out of its median.
    steps = min(max(round(1000 / theirs[mode]), 20), work.steps) if work.device == "cuda" else 6
    halfway = time.perf_counter()
    ours = time_lockstep(build, work, steps, extra_flags)
    return {
        "flags": work.flags() + extra_flags,
        "kernel": ours.get("kernel") or ours.get("lstm_kernel") or "",
        "ms": ours["step_ms"]["median"],
        "ratio": theirs[mode] / ours["step_ms"]["median"],
        **{name: ours.get(name) for name in ("steps", "skipped_steps", "final_loss", "parameters", "memory")},
        "pytorch": {"precision": precision, **theirs},
        "seconds": {"pytorch": halfway - started, "lockstep": time.perf_counter() - halfway},
    }


def prepare_pytorch() -> str:
    """Returns a line that names PyTorch's version and the GPU."""
    warnings.filterwarnings("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    gc.freeze()  # PyTorch's own objects would slow down every collection
    return f"PyTorch {torch.__version__}, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'no GPU'}"


def save_row(path: Path | None, setup: str, name: str, row: Row) -> None:
    """Adds to the rows that the file has, so that a measurement can be done in parts or be cut short."""
    if path is None:
        return
    rows = json.loads(path.read_text())["rows"] if path.exists() else {}
    rows[name] = {"setup": setup, **row}
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_text(json.dumps({"format": 1, "rows": rows}, indent=1) + "\n")
    unfinished.replace(path)
