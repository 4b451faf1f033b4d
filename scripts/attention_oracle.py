"""Trains a small attention autoencoder for five steps in PyTorch, and writes what train_attention's tests compare with.

attention_oracle.py tests/fixtures/attention

Each sequence goes through the model alone, so this reference has no padding, packing or mask to get wrong.
"""

import argparse
import json
from pathlib import Path

import torch
from attention_workload import Autoencoder, previous_steps
from safetensors.torch import save_file
from torch import Tensor

CHANNELS, HIDDEN, BATCH, STEPS = 3, 3, 4, 5
LENGTHS = (4, 35, 1, 6, 6, 2, 70, 3, 7)  # unsorted, two longer than a kernel's tile; the third batch is one sequence
RATES = {"sgd": 1.0, "adam": 0.01}


def write_data(path: Path) -> list[Tensor]:
    """Returns the sequences standardised. Values have two decimals, so that the text file holds them exactly."""
    torch.manual_seed(1)
    scale, offset = torch.tensor([1.0, 5.0, 0.2]), torch.tensor([0.0, 20.0, -1.0])
    raw = [(torch.randn(length, CHANNELS).cumsum(0) * scale + offset).round(decimals=2) for length in LENGTHS]
    lines = ["@problemName Walks", "@timeStamps false", "@univariate false", f"@dimensions {CHANNELS}"]
    lines += ["@equalLength false", "@classLabel false", "@data"]
    lines += [":".join(",".join(f"{value:.2f}" for value in channel) for channel in x.T) for x in raw]
    path.write_text("\n".join(lines) + "\n")
    steps = torch.cat(raw)
    return [(x - steps.mean(0)) / steps.std(0, correction=0) for x in raw]


def mean_squared_error(net: Autoencoder, sequences: list[Tensor]) -> Tensor:
    error: Tensor = torch.cat([net(x, previous_steps(x)) - x for x in sequences]).square().mean()
    return error


def train(rule: str, sequences: list[Tensor], folder: Path) -> dict[str, object]:
    torch.manual_seed(2)
    net = Autoencoder(CHANNELS, HIDDEN)
    initial = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[rule](net.parameters(), lr=RATES[rule])
    batches = [sequences[first : first + BATCH] for first in range(0, len(sequences), BATCH)]
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = mean_squared_error(net, batches[step % len(batches)])
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())

    for name, final in net.state_dict().items():
        if (moved := (final - initial[name]).norm() / initial[name].norm()) < 1e-3:
            raise RuntimeError(f"{rule}: {name} moved by only {moved:.1e}, so a lost gradient could hide")
    save_file(initial, folder / "initial.safetensors")
    save_file(net.state_dict(), folder / f"{rule}.final.safetensors")
    return {
        "optimizer": rule,
        "lr": RATES[rule],
        "losses": losses,
        "validation_loss": mean_squared_error(net, sequences).item(),
        "errors": [mean_squared_error(net, [x]).item() for x in sequences],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    sequences = write_data(folder / "walks.ts")
    cases = [train(rule, sequences, folder) for rule in RATES]
    sizes = {"hidden": HIDDEN, "batch": BATCH, "steps": STEPS, "lengths": LENGTHS}
    listing = {"torch": torch.__version__, **sizes, "cases": cases}
    (folder / "cases.json").write_text(json.dumps(listing, indent=1) + "\n")


if __name__ == "__main__":
    main()
