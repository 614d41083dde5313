"""Disable the telemetry of the libraries that sobervoice uses."""

import os
import sys

_OPT_OUT_VARIABLES = (
    "ORT_DISABLE_TELEMETRY",  # ONNX Runtime would store a device id and send events.
    "HF_HUB_DISABLE_TELEMETRY",  # Hugging Face's client would describe this machine and its downloads.
    "DISABLE_SAFETENSORS_CONVERSION",  # transformers would ask a web service to convert a model's weights.
)


def disable_telemetry() -> None:
    """Set each opt-out variable that is unset. This runs on import, since most libraries read them only once."""
    for name in _OPT_OUT_VARIABLES:
        os.environ[name] = os.environ.get(name) or "1"
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        hub_constants.HF_HUB_DISABLE_TELEMETRY = True  # type: ignore[attr-defined]
