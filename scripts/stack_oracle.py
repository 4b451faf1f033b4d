"""Trains small MLPs and convolutional networks for five steps in PyTorch, and writes what the tests compare with.

stack_oracle.py tests/fixtures/stacks

There are nine samples at batch 4, so every third step has a single one.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy
import torch
from pytorch_oracle import BATCH, STEPS
from safetensors.torch import save_file
from torch import Tensor, nn
from workloads import conv_of, mlp_of

SAMPLES, HEIGHT, WIDTH = 9, 5, 7


@dataclass(frozen=True)
class Case:
    name: str
    data: str
    sizes: tuple[int, ...]
    optimizer: str
    lr: float
    activation: str = "relu"
    clip: float | None = None


CASES = (
    Case("mlp-linear", "regress", (3, 8, 1), "sgd", 0.1, "none"),
    Case("mlp-relu", "classify", (3, 9, 6, 3), "adam", 0.01),
    Case("mlp-tanh", "classify", (3, 5, 3), "sgd", 1.0, "tanh", clip=0.3),
    Case("mlp-sigmoid", "regress", (3, 4, 1), "adamw", 0.05, "sigmoid", clip=0.1),
    Case("conv-grey", "grey", (1, 8, 8, 1), "sgd", 0.3),
    Case("conv-colour", "colour", (3, 4, 2), "adam", 0.01),
)


def standardised(values: Tensor) -> Tensor:
    """Each column of a table, or each channel of images."""
    axes = [axis for axis in range(values.dim()) if axis != 1]
    return (values - values.mean(axes, keepdim=True)) / values.std(axes, correction=0, keepdim=True)


def write_table(task: str, folder: Path) -> tuple[Tensor, Tensor]:
    """As sequences of one step. Values have three decimals, so that the text file holds them exactly."""
    x = (torch.randn(SAMPLES, 3) * torch.tensor([1.0, 5.0, 0.2]) + torch.tensor([0.0, 20.0, -1.0])).round(decimals=3)
    y = torch.arange(SAMPLES) % 3 if task == "classify" else (torch.randn(SAMPLES, 1) * 30 + 100).round(decimals=3)
    lines = ["@problemName Rows", "@timeStamps false", "@univariate false", "@dimensions 3", "@equalLength true"]
    lines += ["@classLabel true 0 1 2" if task == "classify" else "@targetLabel true", "@data"]
    for row, target in zip(x, y, strict=True):
        last = str(int(target)) if task == "classify" else f"{float(target):.3f}"
        lines.append(":".join([*(f"{value:.3f}" for value in row), last]))
    (folder / f"{task}.ts").write_text("\n".join(lines) + "\n")
    return standardised(x), y if task == "classify" else standardised(y)


def write_images(case: Case, folder: Path) -> tuple[Tensor, Tensor]:
    """The inputs are bytes. Grey images are saved without a channel axis."""
    x = torch.randint(256, (SAMPLES, case.sizes[0], HEIGHT, WIDTH), dtype=torch.uint8)
    y = x[:, : case.sizes[-1]].roll(1, -1) / 50 + torch.randn(SAMPLES, case.sizes[-1], HEIGHT, WIDTH)
    numpy.save(folder / f"{case.data}.npy", x.squeeze(1).numpy())
    numpy.save(folder / f"{case.data}-targets.npy", y.squeeze(1).numpy())
    return standardised(x.float()), standardised(y)


def train(case: Case, folder: Path) -> dict[str, object]:
    torch.manual_seed(1)
    on_images = case.name.startswith("conv")
    x, y = write_images(case, folder) if on_images else write_table(case.data, folder)
    net = conv_of(case.sizes) if on_images else mlp_of(case.sizes, case.activation)
    save_file(net.state_dict(), folder / f"{case.name}.initial.safetensors")
    loss_of = nn.functional.cross_entropy if case.data == "classify" else nn.functional.mse_loss
    rule = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[case.optimizer]
    optimizer = rule(net.parameters(), lr=case.lr)
    losses = []
    for inputs, targets in (list(zip(x.split(BATCH), y.split(BATCH), strict=True)) * STEPS)[:STEPS]:
        loss = loss_of(net(inputs), targets)
        losses.append(loss.item())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(net.parameters(), case.clip or float("inf"))
        optimizer.step()
    save_file(net.state_dict(), folder / f"{case.name}.final.safetensors")
    return {**asdict(case), "losses": losses, "validation_loss": loss_of(net(x), y).item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    cases = ",\n".join(json.dumps(train(case, folder)) for case in CASES)
    (folder / "cases.json").write_text(f"[\n{cases}\n]\n")


if __name__ == "__main__":
    main()
