"""Build an ONNX graph as a sequence of calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

OPSET = 20


class GraphBuilder:
    """An ONNX graph under construction. A node's input is the name of an earlier output, or a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node of type `operator`, and return the name of its output."""
        return self.add_multi_output_node(1, operator, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, output_count: int, operator: str, *inputs: str | ArrayLike, **attributes: Any
    ) -> list[str]:
        """Add a node of type `operator`, and return the names of its `output_count` outputs."""
        outputs = [f"{operator}_{len(self._nodes)}_{index}" for index in range(output_count)]
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, input_names, outputs, **attributes))
        return outputs

    def include_model(self, model: onnx.ModelProto, source: str) -> list[str]:
        """Add the nodes of `model` with `source` as its input, and return its outputs. Names must not collide."""
        self._nodes += [helper.make_node("Identity", [source], [model.graph.input[0].name]), *model.graph.node]
        self._constants += model.graph.initializer
        return [output.name for output in model.graph.output]

    def build_model(self, output: str, name: str, shape: Sequence[int | str]) -> onnx.ModelProto:
        """Return the model from `waveform (1, samples)` to `output`, renamed to `name` and of the given `shape`."""
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [output], [name])],
            name,
            [helper.make_tensor_value_info("waveform", onnx.TensorProto.FLOAT, [1, "samples"])],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)],
            self._constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)

    def _add_constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name))
        return name
