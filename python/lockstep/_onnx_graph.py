"""Collects the nodes and constants of an ONNX graph, and names them."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any) -> str:
        """Whole numbers become int64, and other numbers fp32."""
        array = np.asarray(values)
        name = f"constant_{len(self.constants)}"
        kind = {"f": np.float32, "i": np.int64, "b": np.bool_}[array.dtype.kind]
        self.constants.append(numpy_helper.from_array(array.astype(kind), name))
        return name

    def add_several(self, operator: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """An input is the name of a value, or else a constant."""
        names = [f"{operator}_{len(self.nodes)}_{number}" for number in range(outputs)]
        given = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, given, names, **attributes))
        return names

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_several(operator, 1, *inputs, **attributes)[0]

    def name(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
