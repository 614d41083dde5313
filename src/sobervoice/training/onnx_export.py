"""Convert a PyTorch module to ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch


def export_module(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...], **options: Any) -> onnx.ModelProto:
    """Trace `module` on the example `inputs`, passing `options` to `torch.onnx.export`."""
    with suppress_log_warnings(), warnings.catch_warnings():
        # PyTorch's recurrent layers assign this private attribute, and its exporter warns about that.
        warnings.filterwarnings("ignore", r"The tensor attributes? .*\._flat_weights\[", UserWarning)
        program = torch.onnx.export(module, inputs, verbose=False, **options)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # These stack traces contain local paths.
    return model


@contextmanager
def suppress_log_warnings() -> Iterator[None]:
    """Drop log records below ERROR: the exporter and the quantizer log advice that users cannot act on."""
    previous_level = logging.root.manager.disable
    logging.disable(max(previous_level, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(previous_level)
