"""Times Lockstep's training step and PyTorch's, one after the other on this machine, and prints a Markdown table.

compare_pytorch.py                     the reference shapes
compare_pytorch.py --suite hidden      a sweep of hidden sizes
compare_pytorch.py --suite cpu         the default model on one CPU thread

Further flags, such as --lstm-kernel persistent, go to train_lstm.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence


@dataclass(frozen=True)
class Workload:
    lengths: str = "mixed"
    inputs: int = 512
    hidden: int = 512
    layers: int = 3
    outputs: int = 512
    batch: int = 64
    max_length: int = 245
    precision: str = "bf16"
    device: str = "cuda"

    def sequence_lengths(self) -> list[int]:
        if self.lengths == "ramp":
            return list(range(self.batch, 0, -1))
        spread = self.max_length - 20 if self.lengths == "mixed" else 0
        return [round(self.max_length - i * spread / (self.batch - 1)) for i in range(self.batch)]


SUITES = {
    "reference": {
        **{shape: Workload(shape) for shape in ("ramp", "mixed", "full")},
        "small": Workload(inputs=24, hidden=128, layers=2, outputs=8, batch=256, max_length=100),
        "long": Workload(inputs=8, hidden=256, layers=1, outputs=8, batch=16, max_length=1344),
        "wide": Workload(hidden=1024),
    },
    "hidden": {f"hidden {size}": Workload(hidden=size) for size in (96, 100, 160, 200, 257, 320, 384, 450, 511)},
    "cpu": {"ramp": Workload("ramp", precision="fp32", device="cpu")},
}


def median_ms(step: Callable[[], None], device: str) -> float:
    warmup, repeats = (3, 12) if device == "cuda" else (1, 3)
    times = []
    for _ in range(warmup + repeats):
        start = time.perf_counter()
        step()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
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
    place: dict[str, Any] = {
        "device": work.device,
        "dtype": torch.bfloat16 if work.precision == "bf16" else torch.float32,
    }
    held_before = torch.cuda.memory_allocated() if on_gpu else 0
    lstm = nn.LSTM(work.inputs, work.hidden, work.layers, bidirectional=True).to(**place)
    lstm.flatten_parameters()
    head = nn.Linear(2 * work.hidden, work.outputs).to(**place)
    lengths = work.sequence_lengths()
    x = pack_padded_sequence(torch.randn(lengths[0], work.batch, work.inputs, **place), lengths)
    y = torch.randn(len(x.data), work.outputs, **place)
    optimizer = torch.optim.Adam(
        [*lstm.parameters(), *head.parameters()], 1e-4, eps=1e-4, fused=True, capturable=on_gpu
    )

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(nn.functional.mse_loss(head(lstm(x)[0].data), y))
        optimizer.step()

    figures = {"eager": median_ms(step, work.device)}
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
        step()
        figures["peak_mib"] = (torch.cuda.max_memory_allocated() - held_before) / 2**20
        figures["graph"] = median_ms(as_graph(step), work.device)
    return figures


def time_lockstep(program: Path, work: Workload, extra_flags: list[str]) -> dict[str, Any]:
    flags = [text for name, value in asdict(work).items() for text in (f"--{name.replace('_', '-')}", str(value))]
    flags += ["--steps", "200"] if work.device == "cuda" else ["--steps", "6", "--threads", "1"]
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program), *flags, *extra_flags, "--out", folder, "--json"]
        summary: dict[str, Any] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return summary


def row_for(name: str, ours: dict[str, Any], theirs: dict[str, float]) -> str:
    ms = ours["step_ms"]["median"]
    cells = [name, ours["lstm_kernel"], f"{ms:.2f}"]
    cells += [f"{theirs[mode]:.2f} ({theirs[mode] / ms:.1f}x)" if mode in theirs else "" for mode in ("eager", "graph")]
    cells += [f"{ours['memory']['peak_mib']:.0f}", f"{theirs['peak_mib']:.0f}" if "peak_mib" in theirs else ""]
    return f"| {' | '.join(cells)} | {ours['memory']['driver_allocations_after_warmup']} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with train_lstm (build)")
    parser.add_argument("--suite", choices=SUITES, action="append", help="may be repeated (reference, or cpu)")
    parser.add_argument("--only", action="append", metavar="NAME", help="just this row; may be repeated")
    options, extra_flags = parser.parse_known_args()
    program = options.build.resolve() / "train_lstm"
    if not program.exists():
        parser.error(f"{program} does not exist; build Lockstep first, or give --build")
    suites = options.suite or ["reference" if torch.cuda.is_available() else "cpu"]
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
    for suite in suites:
        for name, work in SUITES[suite].items():
            if not options.only or name in options.only:
                print(row_for(name, time_lockstep(program, work, extra_flags), time_pytorch(work)), flush=True)


if __name__ == "__main__":
    main()
