"""A run's model in ONNX, with standard operators only. It computes what `lockstep.torch.load` does."""

import json
import os
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper

from lockstep._model_file import Floats, ModelFile, Recurrent, read_model
from lockstep._onnx_graph import Graph

OPSET = 17
# PyTorch's gates in ONNX's order: i, o, f, g and z, r, n.
GATE_ORDERS = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}
ACTIVATIONS = {"none": "Identity", "relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid"}


class _Exporter:
    """Sequences are [batch, steps, values] between these functions."""

    def __init__(self, file: ModelFile, with_lengths: bool) -> None:
        self.file, self.graph = file, Graph()
        self.add = add = self.graph.add
        self.lengths = self.within = ""
        if file.recurrent:
            steps = add("Shape", "x", start=1, end=2)
            self.lengths = "lengths" if with_lengths else add("Expand", steps, add("Shape", "x", end=1))
            numbers = add("Range", 0, add("Squeeze", steps), 1)
            self.within = add("Less", add("Unsqueeze", numbers, [1]), add("Unsqueeze", self.lengths, [1, 2]))

    def prediction(self) -> str:
        add, kind = self.add, self.file.kind
        if kind == "conv":
            scaled = self.standardised(add("Transpose", "x", perm=[0, 2, 3, 1]))
            planes = self.stack(add("Transpose", scaled, perm=[0, 3, 1, 2]))
            return add("Transpose", self.values(add("Transpose", planes, perm=[0, 2, 3, 1]), 3), perm=[0, 3, 1, 2])
        if kind == "mlp":
            return self.values(self.stack(self.standardised("x")), 1)
        scaled = add("Where", self.within, self.standardised(self.with_known_future("x")), 0.0)
        if kind == "attention":
            return self.reconstruction_error(scaled)
        return self.values(self.linear("head", self.pooled(scaled)), 2 if self.file.pool == "none" else 1)

    def with_known_future(self, x: str) -> str:
        add, known, horizon = self.add, self.file.known_inputs, self.file.horizon
        if not known:
            return x
        rows = add("Concat", add("Gather", x, known, axis=2), "future", axis=1)
        origins = add("Range", 0, add("Squeeze", add("Shape", x, start=1, end=2)), 1)
        ahead = add("Gather", rows, add("Add", add("Unsqueeze", origins, [1]), np.arange(1, horizon + 1)), axis=1)
        return add("Concat", x, add("Reshape", ahead, [0, 0, horizon * len(known)]), axis=2)

    def standardised(self, x: str) -> str:
        constants, scaling = self.file.constant_inputs, self.file.input_scaling
        if not np.isnan(constants).all():
            x = self.add("Where", np.isnan(constants), x, np.nan_to_num(constants))
        return self.add("Div", self.add("Sub", x, scaling.mean), scaling.deviation)

    def linear(self, name: str, x: str) -> str:
        weights = self.file.weights
        return self.add("Add", self.add("MatMul", x, weights[f"{name}.weight"].T), weights[f"{name}.bias"])

    def stack(self, x: str) -> str:
        file = self.file
        for depth in range(len(file.widths) - 1):
            name = f"layers.{depth}"
            x = self.add(ACTIVATIONS[file.activation], x) if depth > 0 else x
            if file.kind == "conv":
                x = self.add("Conv", x, file.weights[f"{name}.weight"], file.weights[f"{name}.bias"], pads=[1] * 4)
            else:
                x = self.linear(name, x)
        return x

    def gates(self, form: Recurrent, kind: str, depth: int) -> Floats:
        """[directions, gate rows, ...]."""
        stacked = np.stack([self.file.weights[f"{form.name}.{kind}_{suffix}"] for suffix in form.suffixes(depth)])
        order = GATE_ORDERS[form.cell]
        return stacked.reshape(form.directions, len(order), -1)[:, order].reshape(stacked.shape)

    def recur(self, form: Recurrent, x: str) -> tuple[str, str]:
        """The output, which is zero past each length, and the top layer's last h as [batch, values]."""
        add, width = self.add, form.directions * form.hidden
        options: dict[str, Any] = {"linear_before_reset": 1} if form.cell == "gru" else {}
        options |= {"hidden_size": form.hidden, "direction": "bidirectional" if form.directions == 2 else "forward"}
        lengths = add("Cast", self.lengths, to=TensorProto.INT32)
        x, h = add("Transpose", x, perm=[1, 0, 2]), ""
        for depth in range(form.layers):
            w, r, *biases = (self.gates(form, kind, depth) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
            y, h = self.graph.add_several(form.cell.upper(), 2, x, w, r, np.hstack(biases), lengths, **options)
            x = add("Reshape", add("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, width])
        y = add("Where", self.within, add("Transpose", x, perm=[1, 0, 2]), 0.0)
        return y, add("Reshape", add("Transpose", h, perm=[1, 0, 2]), [0, width])

    def last_step(self, x: str) -> str:
        return self.add("GatherND", x, self.add("Unsqueeze", self.add("Sub", self.lengths, 1), [1]), batch_dims=1)

    def mean_over_steps(self, x: str) -> str:
        counts = self.add("Unsqueeze", self.add("Cast", self.lengths, to=TensorProto.FLOAT), [1])
        return self.add("Div", self.add("ReduceSum", x, [1], keepdims=0), counts)

    def pooled(self, x: str) -> str:
        (y, h), pool = self.recur(self.file.recurrent[0], x), self.file.pool
        if pool in ("none", "last"):
            return y if pool == "none" else h
        return self.mean_over_steps(y) if pool == "mean" else self.last_step(y)

    def reconstruction_error(self, x: str) -> str:
        add, (encoder, decoder) = self.add, self.file.recurrent
        previous = add("Slice", add("Pad", x, [0, 1, 0, 0, 0, 0]), [0], [-1], [1])
        memory, queries = self.recur(encoder, x)[0], self.recur(decoder, previous)[0]
        scores = add("Mul", add("MatMul", queries, add("Transpose", memory, perm=[0, 2, 1])), decoder.hidden**-0.5)
        scores = add("Where", add("Transpose", self.within, perm=[0, 2, 1]), scores, -np.inf)
        context = add("MatMul", add("Softmax", scores), memory)
        errors = add("Sub", self.linear("head", add("Concat", queries, context, axis=2)), x)
        squares = add("Where", self.within, add("Mul", errors, errors), 0.0)
        return add("ReduceMean", self.mean_over_steps(squares), axes=[1], keepdims=0)

    def values(self, outputs: str, leading_axes: int) -> str:
        """From the network's outputs to probabilities, or to values in the targets' units."""
        add, file, scaling = self.add, self.file, self.file.target_scaling
        if scaling is None:
            return add("Softmax", outputs)
        outputs = add("Reshape", outputs, [0] * leading_axes + file.output_axes)
        offsets, deviations = self.offsets(scaling.mean), scaling.deviation
        if file.quantiles:
            outputs = self.graph.add_several("TopK", 2, outputs, [len(file.quantiles)], largest=0)[0]
            offsets, deviations = add("Unsqueeze", offsets, [-1]), deviations[:, None]
        return add("Add", add("Mul", outputs, deviations), offsets)

    def offsets(self, means: Floats) -> str:
        """A forecast is a change from the last known value."""
        if self.file.horizon == 0:
            return self.graph.constant(means)
        return self.add("Unsqueeze", self.add("Gather", self.last_step("x"), self.file.target_inputs, axis=1), [1])


def _prediction_axes(file: ModelFile) -> list[int | str]:
    if file.kind == "conv":
        return [*file.output_axes, "height", "width"]
    if file.kind == "attention":
        return []
    return ["steps", *file.output_axes] if file.pool == "none" else [*file.output_axes]


def to_onnx(run: str | os.PathLike[str], with_lengths: bool = False) -> Any:
    """An `onnx.ModelProto` for a run's folder, or for its model.safetensors."""
    file = read_model(run)
    if with_lengths and not file.takes_lengths:
        raise ValueError("this model takes no lengths, since its samples are all of one size")
    exporter = _Exporter(file, with_lengths)
    exporter.graph.name(exporter.prediction(), "prediction")

    def batch_of(name: str, axes: list[int | str], kind: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch", *axes])

    inputs = [batch_of("x", file.input_axes)]
    inputs += [batch_of("lengths", [], TensorProto.INT64)] if with_lengths else []
    inputs += [batch_of("future", [file.horizon, len(file.known_inputs)])] if file.known_inputs else []
    outputs = [batch_of("prediction", _prediction_axes(file))]
    graph = helper.make_graph(exporter.graph.nodes, file.kind, inputs, outputs, exporter.graph.constants)
    model = helper.make_model_gen_version(
        graph, producer_name="lockstep", opset_imports=[helper.make_opsetid("", OPSET)]
    )
    names = ("inputs", "known", "targets", "classes", "window", "horizon", "quantiles")
    helper.set_model_props(model, {name: json.dumps(getattr(file, name)) for name in names})
    checker.check_model(model, full_check=True)
    return model
