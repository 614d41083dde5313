"""Export a trained network as one ONNX graph that does the windowing, front end, network and pooling."""

from copy import deepcopy
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from sobervoice.io.files import write_atomically
from sobervoice.training.networks.front_ends import FrontEnd
from sobervoice.training.networks.network import Network
from sobervoice.training.networks.windows import compute_window_hop
from sobervoice.training.onnx_export import export_module

_OPSET = 20

# The Scan processes one window at a time, so memory does not grow with the clip. `write_graph` appends the traced
# network, which maps `frames` to `logit`, to its body.
_GRAPH_TEMPLATE = """
<ir_version: 10, opset_import: ["": {opset}]>
network (float[1, samples] waveform {traits_input}) => (float[1] raw)
<int64[1] axis0 = {{0}}, int64[1] axis1 = {{1}}, int64 zero = {{0}}, int64 one = {{1}},
 int64 window_steps = {{{window_steps}}}, int64 window_hop = {{{window_hop}}},
 int64 frame_samples = {{{front_end.frame_samples}}}, int64 hop_samples = {{{front_end.hop_samples}}}> {{
    sample_count = Size(waveform)
    padded_count = Max(sample_count, frame_samples)
    padding_count = Sub(padded_count, sample_count)
    end_padding = Unsqueeze(padding_count, axis0)
    pads = Concat<axis = 0>(axis0, end_padding)
    flat = Squeeze(waveform, axis0)
    padded = Pad(flat, pads)
    excess_samples = Sub(padded_count, frame_samples)
    last_step = Div(excess_samples, hop_samples)
    signal_steps = Add(last_step, one)
    excess_steps = Sub(signal_steps, window_steps)
    last_start = Max(excess_steps, zero)
    start_limit = Add(last_start, window_hop)
    regular_starts = Range(zero, start_limit, window_hop)
    starts = Min(regular_starts, last_start)
    step_offsets = Range(zero, window_steps, one)
    step_offset_column = Unsqueeze(step_offsets, axis1)
    sample_offsets = Range(zero, frame_samples, one)
    logits = Scan<num_scan_inputs = 1, body = score_window (int64 start) => (float logit) {{
        unwrapped_steps = Add(start, step_offset_column)
        wrapped_steps = Mod(unwrapped_steps, signal_steps)
        frame_starts = Mul(wrapped_steps, hop_samples)
        sample_indices = Add(frame_starts, sample_offsets)
        frames = Gather(padded, sample_indices)
    }}>(starts)
    raw = {reduction}(logits)
}}
"""

# Tracing takes seconds, and a study trains the same architecture dozens of times with different weights.
_trace_cache: dict[object, onnx.GraphProto] = {}


class _WindowScorer(nn.Module):
    def __init__(self, network: Network, front_end: FrontEnd) -> None:
        super().__init__()
        self.network, self.front_end = network, front_end

    def forward(self, frames: Tensor, traits: Tensor) -> Tensor:
        logit: Tensor = self.network(self.front_end.transform_frames(frames, torch)[None], traits)[0][0]
        return logit


def write_graph(
    network: Network, front_end: FrontEnd, window_steps: int, pooling: str, trait_size: int, path: Path
) -> None:
    """Write the graph of `network` to `path`.

    Its inputs are `waveform`, of shape (1, sample_count), and, unless `trait_size` is 0, `traits`, of shape
    (1, trait_size). Its output `raw`, of shape (1,), is the `pooling` of the logits of windows of `window_steps`.
    """
    model = onnx.parser.parse_model(
        _GRAPH_TEMPLATE.format(
            opset=_OPSET,
            traits_input=f", float[1, {trait_size}] traits" if trait_size else "",
            window_steps=window_steps,
            window_hop=compute_window_hop(window_steps),
            front_end=front_end,
            reduction="ReduceMax" if pooling == "max" else "ReduceMean",
        )
    )
    scorer = _WindowScorer(network, front_end).eval()
    cache_key = repr(network), front_end, window_steps, trait_size
    if cache_key not in _trace_cache:
        _trace_cache[cache_key] = _trace_scorer(scorer, window_steps, trait_size)
    traced, weights = _trace_cache[cache_key], scorer.state_dict()
    (scan,) = (node for node in model.graph.node if node.op_type == "Scan")
    body = onnx.helper.get_node_attr_value(scan, "body")
    body.node.extend(traced.node)
    body.initializer.extend(
        onnx.numpy_helper.from_array(weights[tensor.name].numpy(), tensor.name) if tensor.name in weights else tensor
        for tensor in traced.initializer
    )
    with write_atomically(path) as staging_path:
        onnx.save(model, staging_path)


def _trace_scorer(scorer: _WindowScorer, window_steps: int, trait_size: int) -> onnx.GraphProto:
    """Trace `scorer` without optimization, so that each weight keeps its name; ONNX Runtime folds the constants."""
    return export_module(
        deepcopy(scorer).to(memory_format=torch.contiguous_format),
        (torch.zeros(window_steps, scorer.front_end.frame_samples), torch.zeros(1, trait_size)),
        input_names=["frames", "traits"],
        output_names=["logit"],
        opset_version=_OPSET,
        optimize=False,
    ).graph
