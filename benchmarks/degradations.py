"""Degrade speech with road noise, reverberation, clipping, compression, or faults of the recording chain."""

from collections.abc import Callable

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.clip import Layer, Mix
from sobervoice.data.cabin.conditions import MEAN_SNR_DB
from sobervoice.data.cabin.road_noise import RoadNoiseSource
from sobervoice.data.cabin.rooms import DEPOT, OFFICE, Room

_WEBRTC_FRAME_SAMPLES = RATE_HZ // 100

# The second argument is a seed, which selects the car, the position in the room or the dropped blocks.
type Degradation = Callable[[Samples, int], Samples]


def _create_road_noise(road: str) -> Degradation:
    return lambda samples, seed: Mix(Layer(RoadNoiseSource(road, seed % 12), 0.3, MEAN_SNR_DB["paper"][road])).apply(
        samples
    )


def _create_reverberation(room: Room) -> Degradation:
    return lambda samples, seed: Room(room.rt60_s, room.direct_db, seed).apply(samples)


def _clip_peaks(samples: Samples, _seed: int) -> Samples:
    """Clip the 7 % of `samples` with the largest magnitude."""
    threshold = np.quantile(np.abs(samples), 0.93)
    return samples.clip(-threshold, threshold).astype(np.float32)


def _compress_dynamic_range(samples: Samples, _seed: int) -> Samples:
    """Compress at 4:1 above a threshold 24 dB under the peak, with a window of 30 ms."""
    power = np.convolve(np.square(samples), np.hanning(480), "same")
    return (samples * np.maximum(power / (power.max() / 250), 1) ** -0.375).astype(np.float32)


DEGRADATIONS: dict[str, Degradation] = {
    "quiet": lambda samples, _: samples,
    "highway": _create_road_noise("highway"),
    "office": _create_reverberation(OFFICE),
    "depot": _create_reverberation(DEPOT),
    "clipped": _clip_peaks,
    "compressed": _compress_dynamic_range,
}


def _suppress_noise(samples: Samples, _seed: int) -> Samples:
    """Apply WebRTC's noise suppressor at level 3 of 4, without gain control."""
    from webrtc_noise_gain import AudioProcessor

    processor = AudioProcessor(0, 3)
    pcm = (np.pad(samples, (0, -len(samples) % _WEBRTC_FRAME_SAMPLES)).clip(-1, 1) * 32767).astype(np.int16)
    frames = [processor.Process10ms(frame.tobytes()).audio for frame in pcm.reshape(-1, _WEBRTC_FRAME_SAMPLES)]
    return np.frombuffer(b"".join(frames), np.int16)[: len(samples)] / np.float32(32767)


def _add_echo(samples: Samples, _seed: int) -> Samples:
    """Add one echo, 120 ms late and 6 dB down."""
    delay = round(0.12 * RATE_HZ)
    return np.pad(samples, (0, delay)) + 0.5 * np.pad(samples, (delay, 0))


def _drop_blocks(samples: Samples, seed: int) -> Samples:
    """Zero each block of 20 ms with a probability of 10 %, as packet loss does."""
    block_indices = np.arange(len(samples)) // (RATE_HZ // 50)
    is_kept = np.random.default_rng(seed).random(block_indices[-1] + 1) >= 0.1
    return samples * is_kept[block_indices]


# Faults of the recording chain. The suppressor needs webrtc-noise-gain; see requirements.txt.
CHANNEL_FAULTS: dict[str, Degradation] = {"suppressor": _suppress_noise, "echo": _add_echo, "dropouts": _drop_blocks}
