"""Index the user's noise, music and talk recordings, and load them as short loops."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash

from sobervoice.audio.discovery import AudioDirectoryScan, scan_audio_directory
from sobervoice.audio.loading import load_audio, read_audio_blocks
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.conditions import ROADS
from sobervoice.errors import AudioError
from sobervoice.io.digests import hash_file
from sobervoice.io.files import PathLike

EXCERPT_S = 15

_ONSET_S = 1
_FRAME_SAMPLES = RATE_HZ // 50
_SILENT_POWER = 1e-8  # -80 dBFS, the level of dither
_PAUSE_POWER_RATIO = 1e-3


@dataclass(frozen=True, slots=True)
class BackgroundRecording:
    """One file of noise, music or talk, identified by its content."""

    path: Path
    digest: str  # of the file
    onset_digest: str  # of the first audible second, so equal for a retagged or lossless copy
    road: str | None  # the road that its relative path names
    subdirectory: str | None  # the top-level subdirectory that contains it


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The `EXCERPT_S` seconds of `recording` from `start_s`."""

    recording: BackgroundRecording
    start_s: int

    @property
    def key(self) -> str:
        """A string that identifies the excerpt in cache keys."""
        return f"{self.recording.digest}/{self.start_s}"

    def load(self) -> Samples:
        """Decode the excerpt at 16 kHz."""
        return _load_span(self.recording.path, self.start_s, self.start_s + EXCERPT_S)

    def get_loop(self) -> Samples:
        """Return the excerpt as a cached, read-only loop without silence."""
        return _build_loop(self)


def find_recordings(source: PathLike, option: str) -> tuple[tuple[BackgroundRecording, ...], AudioDirectoryScan]:
    """Return the distinct recordings in the directory or file `source`, sorted by digest, and the directory scan.

    `option` names the command-line option in error messages.
    """
    root = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 (Path.expanduser raises for "~nobody")
    scan = AudioDirectoryScan(root.parent, (root,), (), ()) if os.path.isfile(root) else scan_audio_directory(root)  # noqa: PTH113
    if not scan.recordings:
        problem = "holds no audio files" if os.path.isdir(root) else "does not exist"  # noqa: PTH112
        raise AudioError(f"{option} {source}: {problem}; give a directory of recordings.")
    recordings = []
    for path in scan.recordings:
        onset_digest = xxhash.xxh3_128_hexdigest(_load_first_audible(path, _ONSET_S).tobytes())
        relative_path = path.relative_to(scan.directory)
        road = next((road for road in ROADS if road in str(relative_path).lower()), None)
        recordings.append(
            BackgroundRecording(
                path, hash_file(path), onset_digest, road, relative_path.parts[0] if relative_path.parts[1:] else None
            )
        )
    recordings.sort(key=lambda recording: recording.digest)
    return tuple({recording.onset_digest: recording for recording in recordings}.values()), scan


@lru_cache(maxsize=400)  # fits all excerpts of one cabin, each under 1 MB
def _build_loop(excerpt: Excerpt) -> Samples:
    samples = remove_silence(excerpt.load())
    if len(samples) < _ONSET_S * RATE_HZ:
        samples = _load_first_audible(excerpt.recording.path, EXCERPT_S)
    return crossfade_loop(samples)


def crossfade_loop(samples: Samples) -> Samples:
    """Return `samples` as a read-only loop whose end is crossfaded into its start.

    A discontinuity in loud low-frequency noise would be a click in the speech band.
    """
    fade_length = min(len(samples) // 2, 4 * _FRAME_SAMPLES)
    angle = np.pi / 2 * np.sin(np.linspace(0, np.pi / 2, fade_length, dtype=np.float32)) ** 2
    loop: Samples = samples[:-fade_length] - samples.mean()
    loop[:fade_length] = loop[:fade_length] * np.sin(angle) + (samples[-fade_length:] - samples.mean()) * np.cos(angle)
    loop.flags.writeable = False
    return loop


def _load_span(path: Path, start_s: float, end_s: float) -> Samples:
    return load_audio(path, start_s=start_s, end_s=end_s, past_end_ok=True, several_voices_ok=True)


def _load_first_audible(path: Path, duration_s: int) -> Samples:
    sample_count = duration_s * RATE_HZ
    samples = remove_silence(_load_span(path, 0, 1.25 * duration_s))
    if len(samples) < sample_count:
        samples = samples[:0]
        for block in read_audio_blocks(path, several_voices_ok=True):
            samples = np.concatenate([samples, remove_silence(block)])
            if len(samples) >= sample_count:
                break
    if not len(samples):
        raise AudioError(f"{path}: is silent, so it cannot serve as noise, music or talk; remove it.")
    return samples[:sample_count]


def remove_silence(samples: Samples) -> Samples:
    """Return `samples` without the 20 ms frames that are silent or 30 dB below the mean power."""
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    power = frames.var(axis=1)
    threshold = np.maximum(_SILENT_POWER, _PAUSE_POWER_RATIO * power.sum() / max(1, len(power)))
    audible_samples: Samples = frames[power > threshold].ravel()
    return audible_samples
