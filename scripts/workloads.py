"""The built-in workloads in PyTorch. Each field of a workload is a flag of its trainer."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import torch
from attention_workload import Autoencoder, previous_steps
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torch.nn.utils.rnn import pack_padded_sequence

Loss = Callable[[], Tensor]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "tf32": torch.float32, "fp32": torch.float32}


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


def as_flags(fields: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in fields.items():
        if value is not False:
            flags.append(f"--{name.replace('_', '-')}")
        if not isinstance(value, bool):
            flags.append(",".join(map(str, value)) if isinstance(value, tuple) else str(value))
    return flags


@dataclass(frozen=True, kw_only=True)
class Workload:
    program: ClassVar[str]
    steps: ClassVar[int] = 200  # the most that the trainer takes
    steps_a_timing: ClassVar[int] = 1  # of PyTorch, between two waits for the GPU
    precision: str = "bf16"  # only PyTorch has "default", which allows tf32 in cuDNN alone
    device: str = "cuda"

    def flags(self) -> list[str]:
        return as_flags(asdict(self))

    def peers(self) -> list["Workload"]:
        """What PyTorch runs for comparison. The fastest of these counts."""
        return [self]

    def place(self) -> dict[str, Any]:
        return {"device": self.device, "dtype": DTYPES["fp32" if self.precision == "default" else self.precision]}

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
    cell: str = "lstm"
    unidirectional: bool = False
    pool: str = "none"  # or "last", with full lengths

    def sequence_lengths(self) -> list[int]:
        if self.lengths == "ramp":
            return list(range(self.batch, 0, -1))
        spread = self.max_length - 20 if self.lengths == "mixed" else 0
        return [round(self.max_length - i * spread / max(self.batch - 1, 1)) for i in range(self.batch)]

    def build(self) -> tuple[nn.Module, Loss]:
        directions = 1 if self.unidirectional else 2
        kind = nn.GRU if self.cell == "gru" else nn.LSTM
        with torch.device(self.device):  # drawing the weights on the host would take longer than the timing
            layers = kind(self.inputs, self.hidden, self.layers, bidirectional=directions == 2)
            head = nn.Linear(directions * self.hidden, self.outputs)
        net = nn.ModuleList([layers, head]).to(**self.place())
        layers.flatten_parameters()
        lengths = self.sequence_lengths()
        x = torch.randn(lengths[0], self.batch, self.inputs, **self.place())
        y = torch.randn(self.batch if self.pool == "last" else sum(lengths), self.outputs, **self.place())
        if self.pool == "none":
            packed = pack_padded_sequence(x, lengths)
            return net, lambda: mse_loss(head(layers(packed)[0].data), y)

        def loss_of_last_states() -> Tensor:
            state = layers(x)[1]
            hidden = state if self.cell == "gru" else state[0]
            return mse_loss(head(torch.cat(hidden[-directions:].unbind(), 1)), y)

        return net, loss_of_last_states


@dataclass(frozen=True)
class Windows(Lstm):
    """The shape of windows from the turbofan table. With `train` the trainer reads them from that file."""

    lengths: str = "full"
    inputs: int = 24
    layers: int = 1
    outputs: int = 1
    pool: str = "last"
    train: Path | None = None

    def flags(self) -> list[str]:
        fields = asdict(self)
        if self.train is None:
            del fields["train"]
        else:
            del fields["lengths"], fields["inputs"], fields["outputs"]
            fields |= {"window": fields.pop("max_length"), "id": "unit", "time": "cycle", "target": "rul"}
        return as_flags(fields)

    def peers(self) -> list[Workload]:
        precisions = ("bf16", "fp16", "tf32") if self.device == "cuda" else ("fp32",)
        return [replace(self, precision=precision, train=None) for precision in precisions]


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
