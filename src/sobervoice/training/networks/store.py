"""The input signals of many clips in one file, so that memory does not grow with the corpus."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from sobervoice.data.cabin.clip import Clip
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.io.files import write_atomically
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips
from sobervoice.training.networks.front_ends import FrontEnd

type Signal = NDArray[np.float16]  # Of shape (steps, channels). float16 keeps a level to within 0.04 dB.
type Indices = NDArray[np.int64]


@dataclass(frozen=True)
class SignalStore:
    """Concatenated signals at `path`. `lengths` has each signal's number of steps, which is at least 1."""

    path: Path
    channel_count: int
    lengths: Indices
    digest: str

    @classmethod
    def from_clips(cls, path: Path, clips: Sequence[Clip], front_end: FrontEnd, compute: ComputeConfig) -> Self:
        """Apply `front_end` to each of `clips`, and write the signals to `path`."""
        signals = map_clips(partial(_compute_stored_signal, front_end), clips, compute, "Preparing clips")
        return cls.write(path, signals, front_end.channel_count)

    @classmethod
    def write(cls, path: Path, signals: Iterable[Signal], channel_count: int) -> Self:
        """Write `signals` to `path`, replacing any earlier store."""
        path.unlink(missing_ok=True)  # Otherwise the disk would hold two epochs at once.
        lengths, hasher = [], xxhash.xxh3_128()
        with write_atomically(path) as staging_path, staging_path.open("wb") as file:
            for signal in signals:
                data = signal.tobytes()
                file.write(data)
                hasher.update(data)
                lengths.append(len(signal))
        hasher.update(str(lengths).encode())
        return cls(path, channel_count, np.array(lengths), hasher.hexdigest())

    def __iter__(self) -> Iterator[Signal]:
        """Yield each signal, in order."""
        with self.path.open("rb") as file:
            for length in self.lengths:
                yield np.fromfile(file, np.float16, length * self.channel_count).reshape(length, -1)

    def read_windows(self, clip_indices: Indices, starts: Indices, step_count: int) -> Signal:
        """Return the windows at `starts` in those clips, of shape (len(starts), step_count, channel_count).

        A clip shorter than `step_count` is repeated.
        """
        offsets = ((np.cumsum(self.lengths) - self.lengths)[clip_indices] + starts).tolist()
        windows = np.empty((len(clip_indices), step_count, self.channel_count), np.float16)
        with self.path.open("rb", buffering=0) as file:
            for window, offset, length in zip(windows, offsets, self.lengths[clip_indices].tolist(), strict=True):
                file.seek(offset * window.strides[0])
                file.readinto(window[:length].data)
                while length < step_count:
                    window[length : 2 * length] = window[: min(length, step_count - length)]
                    length *= 2
        return windows


def _compute_stored_signal(front_end: FrontEnd, audio: CachedAudio) -> Signal:
    signal = front_end.compute_signal(audio).astype(np.float16, order="C")
    return signal if len(signal) else np.zeros((1, front_end.channel_count), np.float16)
