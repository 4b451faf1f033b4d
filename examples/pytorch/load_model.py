"""Applies a model from train_lstm in PyTorch: load_model.py RUN/model.safetensors TABLE.csv

It prints what `lockstep predict` writes in its first two columns. The table must be plain CSV in time order.
"""

import csv
import json
import sys

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn


class SavedLstm(nn.Module):
    def __init__(self, path: str) -> None:
        super().__init__()
        with safe_open(path, "pt") as file:
            self.about = file.metadata()
        rules = json.loads(self.about["data"])
        samples = rules.get("samples", {})
        if samples.get("inputs") or samples.get("quantiles") or "static" in rules.get("table", {}):
            sys.exit("This model forecasts, has quantiles, or has inputs besides its columns; use lockstep.torch.load.")
        tensors = load_file(path)
        self.scaling: dict[str, Tensor] = {
            name: tensors.pop(name) for name in list(tensors) if name.startswith("data.")
        }
        self.constants = dict(json.loads(self.about.get("constant_inputs", "[]")))
        hidden, layers, directions = (int(self.about[key]) for key in ("hidden", "layers", "directions"))
        self.cell = self.about.get("cell", "lstm")
        recurrent = nn.GRU if self.cell == "gru" else nn.LSTM
        inputs = len(self.scaling["data.input_mean"])
        self.add_module(self.cell, recurrent(inputs, hidden, layers, bidirectional=directions == 2))
        self.head = nn.Linear(directions * hidden, len(tensors["head.bias"]))
        self.load_state_dict(tensors)

    def forward(self, steps: Tensor) -> Tensor:
        """From raw [steps, inputs] to rows of probabilities, or of values in the targets' units."""
        steps = steps.clone()
        for column, value in self.constants.items():  # the model has learnt nothing of their other values
            steps[:, column] = value
        scaled = (steps - self.scaling["data.input_mean"]) / self.scaling["data.input_std"]
        states, last = self.get_submodule(self.cell)(scaled)
        final = last if self.cell == "gru" else last[0]
        if self.about["pool"] == "mean":
            states = states.mean(0, keepdim=True)
        elif self.about["pool"] == "last":
            states = final[-int(self.about["directions"]) :].reshape(1, -1)
        outputs: Tensor = self.head(states)
        if self.about["task"] == "classify":
            return outputs.softmax(-1)
        return outputs * self.scaling["data.target_std"] + self.scaling["data.target_mean"]


def main(model_path: str, table_path: str) -> None:
    model = SavedLstm(model_path)
    rules, classes = json.loads(model.about["data"]), json.loads(model.about.get("classes", "[]"))
    sequences: dict[str, list[list[float]]] = {}
    with open(table_path, newline="") as file:
        for row in csv.DictReader(file):
            name = "/".join(row[column["name"]] for column in rules["table"]["id"])
            sequences.setdefault(name, []).append([float(row[column["name"]]) for column in rules["table"]["inputs"]])
    for name, rows in sequences.items():
        steps, window = torch.tensor(rows), rules["window"]
        windows = [model(steps[end - window : end])[-1] for end in range(window, len(steps) + 1) if window]
        for output in windows if window else model(steps):
            print(name, classes[output.argmax()] if classes else output[0].item(), sep=",")


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
