"""Times a PyTorch training step with nn.LSTM and with lockstep.torch.LSTM, and prints a Markdown table.

It needs the Python package. The precision `default` is PyTorch's: fp32 tensors, with tf32 allowed only in the LSTM.
"""

import argparse
import gc
from dataclasses import asdict, dataclass, replace

import torch
from compare_pytorch import DAILY
from step_timing import prepare_pytorch, time_pytorch
from torch import nn
from workloads import Loss, Lstm

import lockstep.torch

ROWS = {
    "mixed": Lstm(),
    "daily": DAILY,
    "daily-default": replace(DAILY, precision="default"),
    "mixed-default": Lstm(precision="default"),
    "mixed-gru": Lstm(cell="gru"),
    "daily-gru-default": replace(DAILY, cell="gru", precision="default"),
}


@dataclass(frozen=True)
class Converted(Lstm):
    def build(self) -> tuple[nn.Module, Loss]:
        net, loss = super().build()
        return lockstep.torch.convert(net), loss


def measure(work: Lstm) -> dict[str, float]:
    gc.collect()  # the last workload's tensors would count as held before this one
    return time_pytorch(work, eager=True)


def line_for(name: str, work: Lstm) -> str:
    theirs, ours = measure(work), measure(Converted(**asdict(work)))
    ms = ours["eager"]
    cells = [name, f"{ms:#.3g}", f"{ours['graph']:#.3g}" if "graph" in ours else ""]
    cells += [
        f"{theirs[mode]:#.3g} ({theirs[mode] / ms:.2f}x)" if mode in theirs else "" for mode in ("eager", "graph")
    ]
    cells += [f"{each['peak_mib']:.0f}" if "peak_mib" in each else "" for each in (ours, theirs)]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="NAME", help="just these rows")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="a CPU uses one thread, in fp32")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU; only --device cpu can run")

    def placed(work: Lstm) -> Lstm:
        return work if options.device == "cuda" else replace(work, device="cpu", precision="fp32")

    print(f"{prepare_pytorch()}\n")
    measure(placed(Lstm("ramp", hidden=32, layers=1, batch=8)))  # so that no row pays for cuBLAS's workspaces
    print("| Workload | Eager ms | Graph ms | PyTorch eager ms | PyTorch graph ms | MiB | PyTorch MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in options.only:
        print(line_for(name, placed(ROWS[name])), flush=True)


if __name__ == "__main__":
    main()
