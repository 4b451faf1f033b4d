"""Trains small models for five steps in PyTorch, as the reference for Lockstep's results.

pytorch_oracle.py fixtures tests/fixtures/pytorch      write the files that the default tests compare with
pytorch_oracle.py check build/train_lstm [FLAG...]     run Lockstep, load its model in PyTorch, and compare
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

CHANNELS, CLASSES, HIDDEN, LAYERS, BATCH, STEPS = 3, 3, 5, 2, 4, 5
LENGTHS = (4, 9, 1, 6, 6, 2, 11, 3, 7)  # unsorted, and the third batch is a single sequence


@dataclass(frozen=True)
class Case:
    task: str
    pool: str
    optimizer: str
    lr: float
    clip: float | None = None
    directions: int = 2
    cell: str = "lstm"

    @property
    def prefix(self) -> str:
        return "" if self.cell == "lstm" else f"{self.cell}-"

    @property
    def name(self) -> str:
        return f"{self.prefix}{self.task}-{self.pool}-{self.optimizer}"

    @property
    def start(self) -> str:
        return f"{self.prefix}{self.task}-{self.directions}.initial.safetensors"


CASES = (
    *(Case("classify", pool, *rule) for pool in ("mean", "last", "none") for rule in (("sgd", 1.0), ("adam", 0.01))),
    Case("regress", "mean", "adamw", 0.05, clip=0.1),
    Case("regress", "last", "sgd", 1.0, clip=0.5, directions=1),
    Case("regress", "none", "adam", 0.01),
    Case("classify", "last", "sgd", 1.0, cell="gru"),
    Case("classify", "none", "adam", 0.01, cell="gru"),
    Case("regress", "mean", "adamw", 0.05, clip=0.1, directions=1, cell="gru"),
)


class Net(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.pool = case.pool
        self.cell = case.cell
        layers = nn.GRU if case.cell == "gru" else nn.LSTM
        self.add_module(case.cell, layers(CHANNELS, HIDDEN, LAYERS, bidirectional=case.directions == 2))
        self.head = nn.Linear(case.directions * HIDDEN, CLASSES if case.task == "classify" else 1)

    def forward(self, sequences: list[Tensor]) -> Tensor:
        packed, state = self.get_submodule(self.cell)(pack_sequence(sequences, enforce_sorted=False))
        final = state if self.cell == "gru" else state[0]
        padded, lengths = pad_packed_sequence(packed, batch_first=True)
        if self.pool == "mean":
            features = padded.sum(1) / lengths[:, None]
        elif self.pool == "last":
            features = torch.cat(list(final[-(len(final) // LAYERS) :]), 1)
        else:
            features = torch.cat([steps[:length] for steps, length in zip(padded, lengths, strict=True)])
        outputs: Tensor = self.head(features)
        return outputs


def make_data(task: str) -> tuple[list[Tensor], Tensor]:
    """Values have three decimals, so that the text file holds them exactly."""
    torch.manual_seed(1)
    scale, offset = torch.tensor([1.0, 5.0, 0.2]), torch.tensor([0.0, 20.0, -1.0])
    sequences = [(torch.randn(length, CHANNELS) * scale + offset).round(decimals=3) for length in LENGTHS]
    if task == "classify":
        return sequences, torch.tensor([0, 2, 1, 1, 0, 0, 2, 0, 1])
    return sequences, (torch.randn(len(LENGTHS), 1) * 30 + 100).round(decimals=3)


def write_ts(path: Path, task: str) -> None:
    names = ["walk", "run", "idle"]
    lines = ["@problemName Oracle", "@timeStamps false", "@univariate false", f"@dimensions {CHANNELS}"]
    lines += [
        "@equalLength false",
        f"@classLabel true {' '.join(names)}" if task == "classify" else "@targetLabel true",
    ]
    lines += ["@data"]
    for sequence, target in zip(*make_data(task), strict=True):
        channels = [",".join(f"{value:.3f}" for value in channel) for channel in sequence.T]
        lines.append(":".join([*channels, names[int(target)] if task == "classify" else f"{float(target):.3f}"]))
    path.write_text("\n".join(lines) + "\n")


def standardised(values: Tensor, population: Tensor) -> Tensor:
    return (values - population.mean(0)) / population.std(0, correction=0)


def loss_of(net: Net, task: str, first: int, count: int) -> Tensor:
    raw, targets = make_data(task)
    sequences = [standardised(sequence, torch.cat(raw)) for sequence in raw[first : first + count]]
    targets = (targets if task == "classify" else standardised(targets, targets))[first : first + count]
    if net.pool == "none":
        targets = targets.repeat_interleave(torch.tensor([len(sequence) for sequence in sequences]), 0)
    return (nn.functional.cross_entropy if task == "classify" else nn.functional.mse_loss)(net(sequences), targets)


def train(case: Case, folder: Path) -> tuple[Net, list[float]]:
    """Also writes the data and the initial weights into the folder."""
    write_ts(folder / f"{case.task}.ts", case.task)
    torch.manual_seed(2)
    net = Net(case)
    save_file(net.state_dict(), folder / case.start)
    rule = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[case.optimizer]
    optimizer = rule(net.parameters(), lr=case.lr)
    firsts = range(0, len(LENGTHS), BATCH)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_of(net, case.task, firsts[step % len(firsts)], BATCH)
        torch.autograd.backward(loss)
        if case.clip:
            nn.utils.clip_grad_norm_(net.parameters(), case.clip)
        optimizer.step()
        losses.append(loss.item())

    for name, initial in load_file(folder / case.start).items():
        moved = (net.state_dict()[name] - initial).norm() / initial.norm()
        if moved < 1e-3:
            raise RuntimeError(f"{case.name}: {name} moved by only {moved:.1e}, so a lost gradient could hide")
    return net, losses


def write_fixtures(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    listing = []
    for case in CASES:
        net, losses = train(case, folder)
        save_file(net.state_dict(), folder / f"{case.name}.final.safetensors")
        validation_loss = loss_of(net, case.task, 0, len(LENGTHS)).item()
        listing.append(
            {
                "name": case.name,
                "start": case.start,
                **asdict(case),
                "losses": losses,
                "validation_loss": validation_loss,
            }
        )
    sizes = {"hidden": HIDDEN, "layers": LAYERS, "batch": BATCH, "steps": STEPS}
    (folder / "cases.json").write_text(
        json.dumps({"torch": torch.__version__, **sizes, "cases": listing}, indent=1) + "\n"
    )


def check(command: list[str], case: Case, folder: Path) -> bool:
    expected, _ = train(case, folder)
    flags = f"--hidden {HIDDEN} --layers {LAYERS} --batch {BATCH} --steps {STEPS} --no-shuffle --precision fp32 --json"
    flags += f" --cell {case.cell} --pool {case.pool} --optimizer {case.optimizer} --lr {case.lr}"
    flags += (f" --clip {case.clip}" if case.clip else "") + (" --unidirectional" if case.directions == 1 else "")
    paths = ["--train", folder / f"{case.task}.ts", "--init", folder / case.start, "--out", folder / case.name]
    subprocess.run([*command, *flags.split(), *map(str, paths)], check=True, stdout=subprocess.DEVNULL)

    saved = load_file(folder / case.name / "model.safetensors")
    ours = Net(case)
    ours.load_state_dict({name: tensor for name, tensor in saved.items() if not name.startswith("data.")})
    error = max(
        float(
            (ours.state_dict()[name] - expected.state_dict()[name]).norm()
            / (expected.state_dict()[name] - start).norm()
        )
        for name, start in load_file(folder / case.start).items()
    )
    limit = 1e-3 if case.optimizer == "sgd" else 1e-2
    print(f"{case.name:28} error {error:.1e} of the update (limit {limit:.0e})")
    return error < limit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=("fixtures", "check"))
    parser.add_argument("target", help="a folder, or the start of a command")
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.action == "fixtures":
        write_fixtures(Path(options.target))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        matches = [check([options.target, *options.rest], case, Path(folder)) for case in CASES]
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())
