"""What the five cases share: the flags, the device, the ranks and a stopwatch."""

import argparse
import os
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn


class Job:
    def __init__(self, description: str | None, steps: int = 60) -> None:
        parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("--cure", action="store_true", help="train without the mistake")
        parser.add_argument("--steps", type=int, default=steps)
        flags = parser.parse_args()
        self.cure: bool = flags.cure
        self.steps: int = flags.steps
        self.rank = int(os.environ.get("RANK", "0"))
        self.ranks = int(os.environ.get("WORLD_SIZE", "1"))
        gpus = torch.cuda.device_count()
        self.on_gpu = gpus > 0
        self.device = torch.device(f"cuda:{int(os.environ.get('LOCAL_RANK', '0')) % gpus}" if self.on_gpu else "cpu")
        if self.on_gpu:
            torch.cuda.set_device(self.device)
        if self.ranks > 1:  # NCCL refuses ranks that share a GPU
            dist.init_process_group("nccl" if gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", self.ranks)) else "gloo")
        torch.manual_seed(self.rank)

    def place(self, model: nn.Module) -> nn.Module:
        model = model.to(self.device)
        return nn.parallel.DistributedDataParallel(model) if self.ranks > 1 else model

    def graphed(self, step: Callable[[], None]) -> Callable[[], None]:
        """Captures the step as a CUDA graph. It must read its batch from tensors that stay in place."""
        if not self.on_gpu:
            raise SystemExit("This cure is a CUDA graph, which needs a GPU.")
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        return lambda: graph.replay()

    def train(self, step: Callable[[], None]) -> None:
        """Prints the mean time of the steps after a warm-up."""
        warmup = min(10, self.steps // 2)
        for _ in range(warmup):
            step()
        start = self.now()
        for _ in range(self.steps - warmup):
            step()
        ms = 1000 * (self.now() - start) / (self.steps - warmup)
        if self.rank == 0:
            print(f"{ms:.4g} ms a step")
        if self.ranks > 1:
            dist.destroy_process_group()

    def now(self) -> float:
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()


def conv_net(channels: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(1, channels, 3, padding=1), nn.ReLU()]
    for _ in range(3):
        layers += [nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(channels, 1, 3, padding=1))
