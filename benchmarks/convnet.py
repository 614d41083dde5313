"""Time an epoch of the convnet against a plain float32 PyTorch loop over the same network, on a GPU if available.

Our time includes reading the windows from disk and masking them. The plain loop has them preloaded on the device.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.corpora import load_speech
from benchmarks.harness import Timing, run_benchmarks, time_functions
from sobervoice.features.logmel import BAND_COUNT, FRAMES_PER_S, compute_log_mel
from sobervoice.parallel import ComputeConfig
from sobervoice.training.networks.device import has_bfloat16, select_device, use_training_device
from sobervoice.training.networks.examples import Examples, plan_epoch
from sobervoice.training.networks.learner import NetworkLearner
from sobervoice.training.networks.store import SignalStore
from sobervoice.training.networks.trainer import Trainer

_WINDOW_FRAMES = 8 * FRAMES_PER_S
_ALC_BATCH_COUNT = 220  # about an epoch of ALC's training split


class PlainConvnet(nn.Module):
    """Compute the same function with the same parameters as our convnet, from standard PyTorch layers."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()

        def build_block(input_channels: int, stride: int = 1) -> list[nn.Module]:
            return [nn.Conv2d(input_channels, width, 3, (stride, 1), bias=False), nn.BatchNorm2d(width), nn.ReLU()]

        self.layers = nn.Sequential(
            *(*build_block(1), *build_block(width), nn.MaxPool2d(4, 2), nn.Dropout(0.4)),
            *(*build_block(width, 2), nn.MaxPool2d(4, 2), *build_block(width, 2), nn.MaxPool2d(3, (2, 1))),
        )
        self.head = nn.Sequential(
            nn.LazyLinear(256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 1)
        )

    def forward(self, mel: Tensor) -> Tensor:
        """Return logits of shape (batch,) for `mel` of shape (batch, frames, bands)."""
        return self.head(self.layers(mel[:, None]).flatten(1))[:, 0]


def benchmark_epoch(data_directory: Path, quick: bool) -> list[Timing]:
    """Time one epoch: of ALC's size on a GPU, and of two batches on the CPU."""
    device, core_count = select_device("auto"), os.cpu_count() or 1
    on_gpu = device.type == "cuda"
    batch_count = 1 if quick else _ALC_BATCH_COUNT if on_gpu else 2
    learner = NetworkLearner(batch_size=4 if quick else 32, min_batches=1)
    window_count = batch_count * learner.batch_size
    spectrogram = compute_log_mel(load_speech(data_directory, 60)).T.astype(np.float16)
    starts = np.random.default_rng(0).integers(len(spectrogram) - _WINDOW_FRAMES, size=window_count)
    windows = np.stack([spectrogram[start : start + _WINDOW_FRAMES] for start in starts])
    labels = np.arange(window_count) % 2 == 0

    plain_model = PlainConvnet().to(device)
    plain_model(torch.zeros(2, _WINDOW_FRAMES, BAND_COUNT, device=device))  # sizes the lazy layer
    optimiser = torch.optim.Adam(plain_model.parameters())
    inputs = (torch.tensor(windows, dtype=torch.float32, device=device) + 40) / 20
    targets = torch.tensor(labels, dtype=torch.float32, device=device)

    def train_plain_epoch() -> float:
        for batch in torch.randperm(window_count, device=device).split(learner.batch_size):
            optimiser.zero_grad()
            loss = nn.functional.binary_cross_entropy_with_logits(plain_model(inputs[batch]), targets[batch])
            loss.backward()
            optimiser.step()
        return loss.item()

    with tempfile.TemporaryDirectory() as temporary_name:
        store = SignalStore.write(Path(temporary_name, "signals"), windows, BAND_COUNT)
        examples = Examples(
            store, _WINDOW_FRAMES, labels, np.ones(window_count), np.zeros((window_count, 0), np.float32)
        )
        trainer = Trainer(learner.build_network(store, _WINDOW_FRAMES, 0), learner, device)

        def train_our_epoch() -> None:
            with use_training_device(ComputeConfig(core_count)):
                trainer.train_epoch(plan_epoch(examples, learner, "both", 0, 0), 0)

        duration_s, peer_duration_s = time_functions(
            train_our_epoch, train_plain_epoch, repeat_count=5 if on_gpu else 3, thread_count=core_count
        )
    device_name = torch.cuda.get_device_name(device) if on_gpu else f"{core_count} cores"
    precision = "bfloat16" if has_bfloat16(device) else "float32"
    note = f"{device_name}, {precision}; {window_count / duration_s:,.0f} windows/s"
    job = f"Convnet, an epoch of {window_count:,} windows of 8 s"
    return [Timing(job, duration_s, "plain PyTorch", peer_duration_s, note)]


if __name__ == "__main__":
    run_benchmarks(benchmark_epoch)
