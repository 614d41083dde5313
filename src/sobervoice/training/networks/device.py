"""Select and configure the device on which PyTorch trains."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from sobervoice.errors import SobervoiceError
from sobervoice.parallel import ComputeConfig


def select_device(name: str) -> torch.device:
    """Return the device for `name`: "cpu", "cuda", "cuda:N", or "auto" for the first GPU if there is one."""
    gpu_count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not gpu_count):
        return torch.device("cpu")
    match = re.fullmatch(r"auto|cuda(?::(\d+))?", name)
    if not match:
        raise SobervoiceError(f"Unknown device {name!r}; choose from: auto, cpu, cuda, cuda:N.")
    index = int(match[1] or 0)
    if index >= gpu_count:
        raise SobervoiceError(
            f"--device is {name}, but PyTorch finds {gpu_count} CUDA devices; use --device cpu, or check the driver "
            "and that PyTorch is a CUDA build."
        )
    return torch.device("cuda", index)


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware; emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def use_training_device(compute: ComputeConfig) -> Iterator[torch.device]:
    """Yield the device of `compute`, and afterwards restore the thread count, random state and cuDNN flags."""
    device = select_device(compute.device)
    is_gpu = device.type == "cuda"
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if is_gpu else []))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(compute.core_count)
        if is_gpu:
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
        try:
            yield device
        except torch.OutOfMemoryError as error:
            raise SobervoiceError(f"{device} ran out of memory; lower batch_size or window_s in the recipe.") from error
