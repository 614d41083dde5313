"""Composes one ONNX graph from existing graphs and connecting nodes."""

from collections.abc import Mapping, Sequence
from itertools import chain

import onnx
from onnx import TensorProto, helper

from sobervoice.features.graph_builder import OPSET, GraphBuilder

type Shape = Sequence[int | str]


class GraphComposer(GraphBuilder):
    """A graph builder that can also inline whole models."""

    def __init__(self) -> None:
        super().__init__()
        self._input_shapes: dict[str, Shape] = {}

    def add_input(self, name: str, shape: Shape) -> str:
        """Declare a float32 input of `shape`, and return its `name`."""
        self._input_shapes[name] = shape
        return name

    def inline_model(self, serialized_model: bytes, **inputs: str) -> dict[str, str]:
        """Add `serialized_model` with its `inputs` connected, and map each of its outputs to a value in this graph."""
        graph = onnx.load_from_string(serialized_model).graph
        prefix, output_names = f"part{len(self._nodes)}/", [output.name for output in graph.output]
        _add_prefix(graph, prefix)
        self._nodes += [helper.make_node("Identity", [source], [prefix + name]) for name, source in inputs.items()]
        self._nodes += graph.node
        self._constants += graph.initializer
        return {name: prefix + name for name in output_names}

    def serialize_model(self, name: str, outputs: Mapping[str, str], lengths: Mapping[str, str] | None = None) -> bytes:
        """Return the serialized model.

        Args:
            name: The graph's name.
            outputs: The value in this graph for each output name.
            lengths: The symbolic length of each output that is a vector. Any other output has the shape (1,).
        """
        output_shapes = {output: [(lengths or {}).get(output, 1)] for output in outputs}
        output_nodes = [helper.make_node("Identity", [source], [output]) for output, source in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *output_nodes],
            name,
            _describe_values(self._input_shapes),
            _describe_values(output_shapes),
            self._constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
        return bytes(model.SerializeToString())


def _describe_values(shapes: Mapping[str, Shape]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]


def _add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """Prefix every name in `graph` and its subgraphs, so that a loop body still resolves its outer-scope values."""
    for value in chain(graph.input, graph.output, graph.value_info, graph.initializer):
        value.name = prefix + value.name
    for node in graph.node:
        node.name = node.name and prefix + node.name
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _add_prefix(attribute.g, prefix)
