"""A run's model as a module that takes values in their own units, and gives what `lockstep predict` does."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lockstep._model_file import ModelFile, Recurrent, read_model
from lockstep._table_inputs import future_inputs, table_inputs
from lockstep.torch.recurrent import GRU, LSTM

ACTIVATIONS = {"none": nn.Identity, "relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


def _recurrent_module(form: Recurrent) -> nn.Module:
    cell = LSTM if form.cell == "lstm" else GRU
    return cell(form.inputs, form.hidden, form.layers, batch_first=True, bidirectional=form.directions == 2)


def _recur(module: nn.Module, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """The padded output, which is zero past each length, and the last h."""
    if lengths is None:
        y, state = module(x)
    else:
        packed, state = module(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        y = pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])[0]
    return y, state[0] if isinstance(state, tuple) else state


def _within(lengths: Tensor | None, x: Tensor) -> Tensor:
    """[batch, steps]: whether each step is within its sequence."""
    if lengths is None:
        return x.new_ones(x.shape[:2], dtype=torch.bool)
    return torch.arange(x.shape[1], device=x.device) < lengths.to(x.device).unsqueeze(1)


class TrainedModel(nn.Module):
    """Its parameters have the names of the model's file. docs/python.md gives the shapes that it takes and returns."""

    input_mean: Tensor
    input_std: Tensor
    constant_inputs: Tensor
    target_mean: Tensor
    target_std: Tensor

    def __init__(self, file: ModelFile) -> None:
        super().__init__()
        self._file = replace(file, weights={})
        self.inputs, self.targets, self.classes = file.inputs, file.targets, file.classes
        self.known, self.window, self.horizon, self.quantiles = file.known, file.window, file.horizon, file.quantiles
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):  # loading leaves the caller's random numbers alone
            self._add_layers(file)
        self.load_state_dict({name: torch.tensor(values) for name, values in file.weights.items()})
        buffers = {"constant_inputs": file.constant_inputs}
        for name, scaling in (("input", file.input_scaling), ("target", file.target_scaling)):
            buffers |= {} if scaling is None else {f"{name}_mean": scaling.mean, f"{name}_std": scaling.deviation}
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, device="cpu"), persistent=False)

    def _add_layers(self, file: ModelFile) -> None:
        for form in file.recurrent:
            self.add_module(form.name, _recurrent_module(form))
        if file.recurrent:
            outputs, inputs = file.weights["head.weight"].shape
            self.head = nn.Linear(inputs, outputs)
            return
        self.activation = ACTIVATIONS[file.activation]()
        self.layers = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1) if file.kind == "conv" else nn.Linear(before, after)
            for before, after in pairwise(file.widths)
        )

    def inputs_of(self, table: Any, times: Any = None) -> Tensor:
        """x for one sequence, from a dict of columns or a DataFrame. `times` is for a model with a calendar."""
        return torch.from_numpy(table_inputs(self._file, table, times)).to(self.input_mean)

    def future_of(self, table: Any) -> Tensor:
        """`future` for one forecast, from the columns of the rows that it predicts."""
        return torch.from_numpy(future_inputs(self._file, table)).to(self.input_mean)

    def forward(self, x: Tensor, lengths: Tensor | Sequence[int] | None = None, future: Tensor | None = None) -> Tensor:
        kind = self._file.kind
        axes = self._file.input_axes
        if x.dim() == len(axes):
            return self(x.unsqueeze(0), lengths, None if future is None else future.unsqueeze(0)).squeeze(0)
        if x.dim() != len(axes) + 1 or x.shape[1 if kind == "conv" else -1] != self._file.width:
            raise ValueError(f"x must be [batch, {', '.join(map(str, axes))}], not {list(x.shape)}")
        x = x.to(self.input_mean.dtype)
        counts = self._checked_lengths(lengths, x)
        if kind == "conv":
            planes = self._run_stack(self._standardised(x.movedim(1, -1), future).movedim(-1, 1))
            return self._values(planes.movedim(1, -1), x).movedim(-1, 1)
        scaled = self._standardised(x, future)
        if kind == "mlp":
            return self._values(self._run_stack(scaled), x)
        if kind == "attention":
            return self._reconstruction_error(scaled, counts)
        return self._values(self.head(self._pooled(scaled, counts)), self._last_step(x, counts))

    def _checked_lengths(self, lengths: Tensor | Sequence[int] | None, x: Tensor) -> Tensor | None:
        if lengths is None:
            return None
        if not self._file.takes_lengths:
            raise ValueError("this model takes no lengths")
        counts = torch.as_tensor(lengths, dtype=torch.int64, device="cpu")
        if counts.shape != x.shape[:1] or counts.min() < 1 or counts.max() > x.shape[1]:
            raise ValueError(f"lengths must have {x.shape[0]} numbers from 1 to {x.shape[1]}")
        return counts

    def _standardised(self, x: Tensor, future: Tensor | None) -> Tensor:
        if (future is not None) != bool(self.known):
            raise ValueError(f"the model needs `future`, with {self.known}" if self.known else "it takes no `future`")
        if future is not None:
            if future.shape != (wanted := (x.shape[0], self.horizon, len(self.known))):
                raise ValueError(f"future must be {list(wanted)}, not {list(future.shape)}")
            known = torch.cat([x[..., self._file.known_inputs], future.to(x.dtype)], 1)
            x = torch.cat([x, *(known[:, lead : lead + x.shape[1]] for lead in range(1, self.horizon + 1))], 2)
        x = torch.where(self.constant_inputs.isnan(), x, self.constant_inputs)
        return (x - self.input_mean) / self.input_std

    def _run_stack(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = layer(self.activation(x) if depth > 0 else x)
        return x

    @staticmethod
    def _last_step(x: Tensor, lengths: Tensor | None) -> Tensor:
        return x[:, -1] if lengths is None else x[torch.arange(len(x)), lengths - 1]

    def _pooled(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        (form,), pool = self._file.recurrent, self._file.pool
        y, h = _recur(self.get_submodule(form.name), x, lengths)
        if pool == "mean":
            return y.sum(1) / _within(lengths, x).sum(1, keepdim=True)
        if pool == "last":
            return torch.cat(h[-form.directions :].unbind(), 1)
        return y if pool == "none" else self._last_step(y, lengths)

    def _reconstruction_error(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        within = _within(lengths, x)
        x = torch.where(within.unsqueeze(2), x, 0)
        memory = _recur(self.get_submodule("encoder"), x, lengths)[0]
        queries = _recur(self.get_submodule("decoder"), nn.functional.pad(x, (0, 0, 1, -1)), lengths)[0]
        context = nn.functional.scaled_dot_product_attention(queries, memory, memory, within.unsqueeze(1))
        errors = (self.head(torch.cat([queries, context], -1)) - x).square().mean(2)
        return (errors * within).sum(1) / within.sum(1)

    def _values(self, outputs: Tensor, last_inputs: Tensor) -> Tensor:
        """From the network's outputs to probabilities, or to values in the targets' units."""
        if self.classes:
            return outputs.softmax(-1)
        outputs = outputs.unflatten(-1, self._file.output_axes)
        # A forecast is a change from the last known value.
        offsets = last_inputs[:, None, self._file.target_inputs] if self.horizon > 0 else self.target_mean
        if self.quantiles:
            return outputs.sort(-1).values * self.target_std.unsqueeze(-1) + offsets.unsqueeze(-1)
        return outputs * self.target_std + offsets


def load(run: str | os.PathLike[str]) -> TrainedModel:
    """The model of a run's folder, or of its model.safetensors, on the CPU and in evaluation mode."""
    return TrainedModel(read_model(run)).eval()
