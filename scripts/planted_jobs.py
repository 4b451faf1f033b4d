"""Records PyTorch jobs that each have one planted cause or none, as a user's own torch.profiler would.

    planted_jobs.py OUT [NAME...]

Each job gets a folder in OUT, with a trace a rank and a file `expected`: the cause, the rank at fault, and the step
without the profiler. scripts/check_traces.py compares Lockstep's findings with those. With one GPU, start this under
`lockstep split --parts 2 --ranks 1 --`, so that two ranks each get half of it.
"""

import contextlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

WARMUP_STEPS, TIMED_STEPS, RECORDED_STEPS = 4, 8, 3
SHARE_OF_GPU = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
MODELS = ("conv", "transformer", "lstm")
# For each fault, the ranks, the cause and the rank at fault.
FAULTS = {
    "healthy": (1, "none", None),
    "host-data": (1, "input-bound", None),
    "tiny": (1, "launch-bound", None),
    "item": (1, "sync-bound", None),
    "healthy-pair": (2, "none", None),
    "slow-loader": (2, "input-bound", 1),
    "slow-gpu": (2, "straggler", 1),
    "slow-link": (2, "slow-link", None),
    "accumulate": (2, "slow-link", None),
    "longer": (2, "length-imbalance", 1),
}


@dataclass
class Job:
    fault: str
    model: str
    backend: str = "nccl"
    stacks: bool = False

    @property
    def name(self) -> str:
        return f"{self.fault}-{self.model}" + "-gloo" * (self.backend == "gloo") + "-stacks" * self.stacks


JOBS = [
    *(Job(fault, model) for fault in list(FAULTS)[:8] for model in MODELS),
    Job("item", "conv", stacks=True),
    Job("accumulate", "conv"),
    Job("longer", "lstm"),
    *(Job(fault, "conv", "gloo") for fault in ("healthy-pair", "slow-loader", "slow-gpu", "slow-link")),
]


class Lstm(nn.LSTM):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x)[0]


def model_and_shape(job: Job, on_gpu: bool) -> tuple[nn.Module, list[int]]:
    """A slow link is planted by giving the sockets between the ranks far more gradients than they can move in time."""
    wide = job.fault in ("slow-link", "accumulate")
    batch = 8 if wide else 256 * FAULTS[job.fault][0]
    if job.fault == "item":  # the host can keep ahead of the GPU, but not by much
        batch = {"conv": 96, "transformer": 320, "lstm": 192}[job.model]
    if job.fault == "tiny" or not on_gpu:
        batch = 2
    model: nn.Module
    if job.model == "conv":
        width = 512 if wide else 32
        pairs = [(nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()) for inputs in (16, width, width, width)]
        side = 4 if wide else 16 if job.fault == "tiny" else 96
        return nn.Sequential(*itertools.chain(*pairs)), [batch, 16, side, side]
    length = 4 if wide or job.fault == "tiny" else 256
    if job.model == "transformer":
        width = 768 if wide else 128
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True)
        return nn.TransformerEncoder(layer, 2), [batch, length, width]
    model = Lstm(256, 1024 if wide else 128, 2, batch_first=True)
    return model, [batch if wide or job.fault == "tiny" else 32 * batch, min(length, 16), 256]


class SlowSamples(torch.utils.data.Dataset):  # type: ignore[type-arg]
    def __init__(self, batch: Tensor, seconds: float) -> None:
        self.batch, self.seconds = batch, seconds

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, _index: int) -> Tensor:
        time.sleep(self.seconds)
        return self.batch


def batches(job: Job, shape: list[int], rank: int, device: torch.device) -> Iterator[Tensor]:
    if job.fault == "longer":
        shape[1] *= 1 + rank
    if job.fault == "host-data":
        return (torch.randn(shape).to(device) for _ in itertools.count())
    batch = torch.randn(shape, device=device)
    if job.fault == "slow-loader":
        return iter(torch.utils.data.DataLoader(SlowSamples(batch, 0.1 * rank), batch_size=None))
    return itertools.repeat(batch)


def log_statistics(loss: Tensor, model: nn.Module) -> list[float]:
    return [loss.item(), *(weights.norm().item() for weights in model.parameters())]


def record(job: Job, rank: int, folder: Path) -> None:
    ranks, cause, culprit = FAULTS[job.fault]
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{rank % torch.cuda.device_count()}" if on_gpu else "cpu")
    model, shape = model_and_shape(job, on_gpu)
    model = model.to(device)
    group = dist.new_group(backend="gloo") if ranks > 1 and job.backend == "gloo" else None
    trained: Any = nn.parallel.DistributedDataParallel(model, process_group=group) if ranks > 1 else model
    optimizer = torch.optim.Adam(model.parameters())
    data = batches(job, shape, rank, device)

    def step() -> None:
        for _ in range(3 if job.fault == "accumulate" else 1):
            loss = trained(next(data)).square().mean()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if job.fault == "item":
            log_statistics(loss, model)

    def seconds_after(steps: int) -> float:
        for _ in range(steps):
            step()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    start = seconds_after(WARMUP_STEPS)
    step_ms = 1000 * (seconds_after(TIMED_STEPS) - start) / TIMED_STEPS
    folder.mkdir(parents=True, exist_ok=True)
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=0, warmup=2, active=RECORDED_STEPS, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(str(folder / f"rank-{rank}.json")),
        record_shapes=True,
        with_stack=job.stacks,
    ) as profiler:
        for _ in range(2 + RECORDED_STEPS):
            step()
            profiler.step()
    if rank == 0:
        (folder / "expected").write_text(f"{cause} {culprit} {step_ms:.4g}\n")


def run_rank(jobs: list[Job], rank: int, out: Path, meeting: str) -> None:
    ranks = FAULTS[jobs[0].fault][0]
    if SHARE_OF_GPU in os.environ:
        os.environ[SHARE_OF_GPU] = "100" if ranks == 1 else "20" if jobs[0].fault == "slow-gpu" and rank else "50"
        # NCCL accepts two ranks on one GPU if it takes them for different machines.
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(rank % torch.cuda.device_count())
    else:
        torch.set_num_threads(1)
    torch.manual_seed(rank)
    if ranks > 1:
        dist.init_process_group("nccl" if on_gpu else "gloo", f"file://{meeting}", rank=rank, world_size=ranks)
    for job in jobs:
        record(job, rank, out / job.name)
    if ranks > 1:
        dist.destroy_process_group()


def main(out: Path, names: list[str]) -> None:
    def processes_for(job: Job) -> tuple[int, bool]:
        return FAULTS[job.fault][0], job.fault == "slow-gpu"

    chosen = sorted((job for job in JOBS if not names or job.name in names), key=processes_for)
    with contextlib.suppress(ImportError):
        __import__("torch._dynamo")  # every optimizer does, and here it is paid for once
    for (ranks, _), group in itertools.groupby(chosen, processes_for):
        jobs = list(group)
        with tempfile.TemporaryDirectory() as folder:
            fork = multiprocessing.get_context("fork")
            children = [
                fork.Process(target=run_rank, args=(jobs, rank, out, f"{folder}/meet")) for rank in range(ranks)
            ]
            for child in children:
                child.start()
            for child in children:
                child.join()
        if any(child.exitcode for child in children):
            print(f"Not all of these were recorded: {' '.join(job.name for job in jobs)}", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
