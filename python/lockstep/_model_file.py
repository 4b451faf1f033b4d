"""Reads a run's model.safetensors, which docs/outputs.md describes. It needs neither PyTorch nor ONNX."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

Floats: TypeAlias = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]

FORMAT = 1
RULES_VERSION = 2


@dataclass(frozen=True)
class Scaling:
    mean: Floats
    deviation: Floats


@dataclass(frozen=True)
class Recurrent:
    """An nn.LSTM or nn.GRU."""

    name: str
    cell: str
    inputs: int
    hidden: int
    layers: int
    directions: int

    def suffixes(self, depth: int) -> list[str]:
        return [f"l{depth}", f"l{depth}_reverse"][: self.directions]

    def shapes(self) -> Shapes:
        rows = (4 if self.cell == "lstm" else 3) * self.hidden
        shapes: Shapes = {}
        for depth in range(self.layers):
            inputs = self.directions * self.hidden if depth > 0 else self.inputs
            kinds = {"weight_ih": (inputs,), "weight_hh": (self.hidden,), "bias_ih": (), "bias_hh": ()}
            for suffix in self.suffixes(depth):
                shapes |= {f"{self.name}.{kind}_{suffix}": (rows, *rest) for kind, rest in kinds.items()}
        return shapes


@dataclass(frozen=True)
class ModelFile:
    kind: str  # lstm, mlp, conv or attention
    weights: Mapping[str, Floats]
    recurrent: list[Recurrent]  # one for lstm, and the encoder and the decoder for attention
    widths: list[int]  # for mlp and conv
    activation: str
    pool: str  # mean, last, none, or final: only the last step's output, as for a window
    input_scaling: Scaling
    constant_inputs: Floats  # NaN where the input varied in training
    target_scaling: Scaling | None
    classes: list[str]
    window: int
    horizon: int
    quantiles: list[float]
    inputs: list[str]  # the names of x's last axis. These and the targets' are empty unless it was trained on a table
    targets: list[str]
    target_inputs: list[int]
    known_inputs: list[int]
    categories: Mapping[str, list[str]]
    calendar: list[str]

    @property
    def width(self) -> int:
        """Of x. The network also takes the known inputs of each lead."""
        return len(self.input_scaling.mean) - self.horizon * len(self.known_inputs)

    @property
    def known(self) -> list[str]:
        return [self.inputs[index] for index in self.known_inputs]

    @property
    def input_axes(self) -> list[int | str]:
        """Of one sample. A name stands for any size."""
        if self.kind == "conv":
            return [self.width, "height", "width"]
        return [self.width] if self.kind == "mlp" else ["steps", self.width]

    @property
    def takes_lengths(self) -> bool:
        return bool(self.recurrent) and not self.known_inputs

    @property
    def output_axes(self) -> list[int]:
        """Of the values for one sample or step: classes, or [leads,] targets [, quantiles]."""
        if self.target_scaling is None:
            return [len(self.classes)]
        return [size for size in (self.horizon, len(self.target_scaling.mean), len(self.quantiles)) if size > 0]

    def shapes(self) -> Shapes:
        inputs, outputs = len(self.input_scaling.mean), int(np.prod(self.output_axes))
        shapes = {name: shape for each in self.recurrent for name, shape in each.shapes().items()}
        linear = {f"layers.{depth}": pair for depth, pair in enumerate(pairwise(self.widths))}
        if self.kind == "lstm":
            linear["head"] = self.recurrent[0].directions * self.recurrent[0].hidden, outputs
        elif self.kind == "attention":
            linear["head"] = 2 * self.recurrent[1].hidden, inputs
        else:
            _require([self.widths[0], self.widths[-1]] == [inputs, outputs], "its widths do not go with its data")
        for name, (before, after) in linear.items():
            shapes[f"{name}.weight"] = (after, before, 3, 3) if self.kind == "conv" else (after, before)
            shapes[f"{name}.bias"] = (after,)
        return shapes


class ModelFileError(ValueError):
    """The file is no model that this version can apply."""


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ModelFileError(f"it is damaged: {problem}")


def _choice(about: Mapping[str, str], key: str, *choices: str) -> str:
    _require(about[key] in choices, f"its {key} is {about[key]!r}")
    return about[key]


def _scaling(tensors: dict[str, Floats], prefix: str) -> Scaling:
    mean, deviation = tensors[f"{prefix}_mean"], tensors[f"{prefix}_std"]
    _require(mean.shape == deviation.shape == (max(mean.size, 1),) and (deviation > 0).all(), f"{prefix}_std is wrong")
    return Scaling(mean, deviation)


def _recurrent(about: Mapping[str, str], inputs: int, tensors: int) -> list[Recurrent]:
    if about["model"] == "attention":
        hidden = int(about["hidden"])
        return [
            Recurrent("encoder", "lstm", inputs, hidden, 1, 2),
            Recurrent("decoder", "lstm", inputs, 2 * hidden, 1, 1),
        ]
    if about["model"] != "lstm":
        return []
    cell = _choice(about, "cell", "lstm", "gru") if "cell" in about else "lstm"
    hidden, layers, directions = int(about["hidden"]), int(about["layers"]), int(_choice(about, "directions", "1", "2"))
    _require(hidden > 0 and 0 < layers < tensors, f"it does not have {layers} layers of {hidden} units")
    return [Recurrent(cell, cell, inputs, hidden, layers, directions)]


def _check_origin(about: Mapping[str, str], tensors: Mapping[str, Floats]) -> None:
    if "model" not in about or "lockstep_format" not in about:
        raise ModelFileError("it has weights but no record of its model or data, so no Lockstep trainer wrote it")
    if about["lockstep_format"] != str(FORMAT):
        raise ModelFileError(f"its format is {about['lockstep_format']!r}, and this package reads {FORMAT}; upgrade it")
    if json.loads(about.get("data", '{"version": 1}'))["version"] > RULES_VERSION:
        raise ModelFileError("its record of how the data was read is from a later Lockstep; upgrade this package")
    if about["model"] not in ("lstm", "mlp", "conv", "attention"):
        raise ModelFileError(f"its model is {about['model']!r}, and this package has lstm, mlp, conv and attention")
    if "data.input_mean" not in tensors:
        raise ModelFileError("it was trained on the built-in workload, not on a file; train one with --train")
    for name, values in tensors.items():
        _require(values.dtype == np.float32 and np.isfinite(values).all(), f"{name} must hold finite fp32 values")


def _input_columns(table: Mapping[str, Any]) -> list[str]:
    if table.get("rows_are_sequences"):  # its columns are steps
        return []
    return [each["name"] for each in table.get("inputs", []) + table.get("static", {}).get("columns", [])]


def _interpret(about: Mapping[str, str], tensors: dict[str, Floats]) -> ModelFile:
    kind, input_scaling = about["model"], _scaling(tensors, "data.input")
    rules: dict[str, Any] = json.loads(about.get("data", "{}"))
    samples, table, window = rules.get("samples", {}), rules.get("table", {}), int(rules.get("window", 0))
    classes = [] if kind == "attention" else [str(name) for name in json.loads(about.get("classes", "[]"))]
    constants = np.full_like(input_scaling.mean, np.nan)
    for index, value in json.loads(about.get("constant_inputs", "[]")):
        constants[index] = value
    pool = _choice(about, "pool", "mean", "last", "none") if kind == "lstm" else "mean"
    widths = {"mlp": about.get("widths", ""), "conv": about.get("channels", "")}
    return ModelFile(
        kind=kind,
        weights={name: values for name, values in tensors.items() if not name.startswith("data.")},
        recurrent=_recurrent(about, len(input_scaling.mean), len(tensors)),
        widths=[int(width) for width in widths[kind].split(",")] if kind in widths else [],
        activation=_choice(about, "activation", "none", "relu", "tanh", "sigmoid") if kind == "mlp" else "relu",
        pool="final" if pool == "none" and window > 0 else pool,
        input_scaling=input_scaling,
        constant_inputs=constants,
        target_scaling=None if classes or kind == "attention" else _scaling(tensors, "data.target"),
        classes=classes,
        window=window,
        horizon=int(samples.get("horizon", 0)),
        quantiles=[float(level) for level in samples.get("quantiles", [])],
        inputs=[str(name) for name in samples.get("inputs") or _input_columns(table)],
        targets=[str(each["name"]) for each in table.get("targets", [])],
        target_inputs=[int(index) for index in samples.get("target_inputs", [])],
        known_inputs=[int(index) for index in samples.get("known_inputs", [])],
        categories={column: [str(name) for name in names] for column, names in samples.get("categories", {}).items()},
        calendar=[str(name) for name in samples.get("calendar", [])],
    )


def _check(model: ModelFile) -> None:
    wanted, found = model.shapes(), {name: values.shape for name, values in model.weights.items()}
    for name in sorted(wanted.keys() | found.keys()):
        _require(wanted.get(name) == found.get(name), f"its tensor {name} is missing, extra, or of another size")
    if model.horizon == 0:
        sound = len(model.inputs) in (0, model.width) and not model.target_inputs and not model.known_inputs
    else:
        sound = model.kind == "lstm" and model.pool != "none" and len(model.inputs) == model.width
        sound &= model.output_axes[:2] == [model.horizon, len(model.target_inputs)]
        sound &= all(0 <= index < model.width for index in (*model.target_inputs, *model.known_inputs))
    _require(sound, "its columns and its normalisation do not go together")


def path_of_model(run: str | os.PathLike[str]) -> Path:
    path = Path(run) / "model.safetensors" if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist; give the folder of a finished run, or its model.safetensors")
    return path


def read_model(run: str | os.PathLike[str]) -> ModelFile:
    """`run` is a run's folder, or its model.safetensors."""
    path = path_of_model(run)
    try:
        with safe_open(path, "np") as file:
            about = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        _check_origin(about, tensors)
        model = _interpret(about, tensors)
        _check(model)
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None
    except SafetensorError as error:
        raise ModelFileError(f"{path}: it is no whole safetensors file ({error})") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path}: its record of the model is damaged ({error!r})") from None
    return model
