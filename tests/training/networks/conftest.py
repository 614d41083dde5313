"""Fixtures for the tests of networks."""

from functools import cache

import pytest


@pytest.fixture(scope="session", autouse=True)
def _memoized_onnx_operators():
    """Build the exporter's operator table once; PyTorch rebuilds it for each export, in half of the export's time."""
    from torch.onnx._internal.exporter._registration import onnxscript_apis

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnxscript_apis, "get_torchlib_ops", cache(onnxscript_apis.get_torchlib_ops))
        yield
