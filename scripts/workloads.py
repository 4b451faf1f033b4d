"""The built-in workloads in PyTorch. Each field of a workload is a flag of its trainer."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, ClassVar

import torch
from attention_workload import Autoencoder, previous_steps
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torch.nn.utils.rnn import pack_padded_sequence

Loss = Callable[[], Tensor]


class Stack(nn.Module):
    """The model of train_mlp or train_conv, with the names that they save their weights under."""

    def __init__(self, layers: Sequence[nn.Module], activation: str) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.activation = {"none": nn.Identity, "relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}[activation]()

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = layer(self.activation(x) if depth > 0 else x)
        return x


def mlp_of(widths: Sequence[int], activation: str) -> Stack:
    return Stack([nn.Linear(a, b) for a, b in pairwise(widths)], activation)


def conv_of(channels: Sequence[int]) -> Stack:
    return Stack([nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(channels)], "relu")


@dataclass(frozen=True, kw_only=True)
class Workload:
    program: ClassVar[str]
    steps: ClassVar[int] = 200  # of the trainer, on a GPU
    steps_a_timing: ClassVar[int] = 1  # of PyTorch, between two waits for the GPU
    precision: str = "bf16"
    device: str = "cuda"

    def flags(self) -> list[str]:
        values = {name: ",".join(map(str, v)) if isinstance(v, tuple) else str(v) for name, v in asdict(self).items()}
        return [text for name, value in values.items() for text in (f"--{name.replace('_', '-')}", value)]

    def place(self) -> dict[str, Any]:
        return {"device": self.device, "dtype": torch.bfloat16 if self.precision == "bf16" else torch.float32}

    def build(self) -> tuple[nn.Module, Loss]:
        raise NotImplementedError

    def optimizer(self, net: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(net.parameters(), 1e-4, eps=1e-4, fused=True, capturable=self.device == "cuda")


@dataclass(frozen=True)
class Lstm(Workload):
    program = "train_lstm"
    lengths: str = "mixed"
    inputs: int = 512
    hidden: int = 512
    layers: int = 3
    outputs: int = 512
    batch: int = 64
    max_length: int = 245

    def sequence_lengths(self) -> list[int]:
        if self.lengths == "ramp":
            return list(range(self.batch, 0, -1))
        spread = self.max_length - 20 if self.lengths == "mixed" else 0
        return [round(self.max_length - i * spread / (self.batch - 1)) for i in range(self.batch)]

    def build(self) -> tuple[nn.Module, Loss]:
        lstm = nn.LSTM(self.inputs, self.hidden, self.layers, bidirectional=True).to(**self.place())
        lstm.flatten_parameters()
        head = nn.Linear(2 * self.hidden, self.outputs).to(**self.place())
        lengths = self.sequence_lengths()
        x = pack_padded_sequence(torch.randn(lengths[0], self.batch, self.inputs, **self.place()), lengths)
        y = torch.randn(len(x.data), self.outputs, **self.place())
        return nn.ModuleList([lstm, head]), lambda: mse_loss(head(lstm(x)[0].data), y)


@dataclass(frozen=True)
class Mlp(Workload):
    program = "train_mlp"
    steps = 30_001
    steps_a_timing = 200
    widths: tuple[int, ...] = (3, 128, 3)
    activation: str = "none"
    batch: int = 64
    precision: str = "fp32"

    def build(self) -> tuple[nn.Module, Loss]:
        net = mlp_of(self.widths, self.activation).to(**self.place())
        x, y = (torch.randn(self.batch, self.widths[end], **self.place()) for end in (0, -1))
        return net, lambda: mse_loss(net(x), y)

    def optimizer(self, net: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.SGD(net.parameters(), 1e-3)


@dataclass(frozen=True)
class Conv(Workload):
    program = "train_conv"
    channels: tuple[int, ...] = (1, 32, 32, 32, 1)
    size: int = 512
    batch: int = 4
    images: int = 8  # not the default 9, whose last batch of one image would flatter the trainer

    def build(self) -> tuple[nn.Module, Loss]:
        net = conv_of(self.channels).to(**self.place(), memory_format=torch.channels_last)
        x, y = (torch.randn(self.batch, self.channels[end], self.size, self.size, **self.place()) for end in (0, -1))
        return net, lambda: mse_loss(net(x), y)


@dataclass(frozen=True)
class Attention(Workload):
    program = "train_attention"
    steps = 800
    lengths: str = "full"
    inputs: int = 16
    hidden: int = 64
    batch: int = 32
    max_length: int = 32

    def build(self) -> tuple[nn.Module, Loss]:
        net = Autoencoder(self.inputs, self.hidden).to(**self.place())
        x = torch.randn(self.batch, self.max_length, self.inputs, **self.place())
        previous = previous_steps(x)
        return net, lambda: mse_loss(net(x, previous), x)
