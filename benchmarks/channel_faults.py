"""Measure how the built-in detector answers faults of the recording chain, on free speech of everyday.csv.

Each speaker enrols half of their sentences and is tested on the other half, once unchanged and once through a fault.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

from benchmarks.degradations import CHANNEL_FAULTS, DEGRADATIONS, Degradation
from benchmarks.harness import create_argument_parser
from scripts import open_data
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.detection.detector import Detector
from sobervoice.detection.enrolment import EnrolmentError
from sobervoice.detection.profile import Profile

_CHANNEL_REASONS = ("no_speech", "band", "clipped", "dropouts", "noise", "room")
_SENTENCES_PER_HALF = 8
_SPEAKER_STEP = 2  # Every second speaker is used, to halve the run time.


def _add_faint_echo(samples: Samples, _seed: int) -> Samples:
    """Add one echo, 120 ms late and 12 dB down, which is just under the gate's limit."""
    delay = round(0.12 * RATE_HZ)
    return np.pad(samples, (0, delay)) + 0.25 * np.pad(samples, (delay, 0))


def _drop_few_blocks(samples: Samples, seed: int) -> Samples:
    """Zero each block of 20 ms with a probability of 2 %."""
    is_kept = np.random.default_rng(seed).random(len(samples) // 320 + 1) >= 0.02
    return samples * np.repeat(is_kept, 320)[: len(samples)]


def _gate_pauses(samples: Samples, _seed: int) -> Samples:
    """Zero whatever lies more than 30 dB under the loudest 50 ms."""
    energy = signal.fftconvolve(samples**2, np.ones(RATE_HZ // 20), "same")
    return np.where(energy > 1e-3 * energy.max(), samples, np.float32(0))


def _upsample_linearly(samples: Samples, _seed: int) -> Samples:
    """Resample to 8 kHz, and back by linear interpolation, as a Bluetooth headset's driver may."""
    return np.asarray(signal.upfirdn([0.5, 1, 0.5], soxr.resample(samples, RATE_HZ, 8000), up=2), np.float32)


_CONDITIONS: dict[str, Degradation] = {
    "unchanged": DEGRADATIONS["quiet"],
    "noise gate": _gate_pauses,
    **CHANNEL_FAULTS,
    "echo at -12 dB": _add_faint_echo,
    "2 % dropouts": _drop_few_blocks,
    "imaging": _upsample_linearly,
}


def _load_speakers(data_directory: Path, *, held_out: bool) -> list[list[Samples]]:
    paths = defaultdict(list)
    for row in open_data.list_speech_rows(data_directory, "everyday.csv", held_out=held_out):
        paths[row["speaker"]].append(data_directory / row["path"])
    groups = list(paths.values())[::_SPEAKER_STEP]
    return [[load_audio(path) for path in group[: 2 * _SENTENCES_PER_HALF]] for group in groups]


def _enrol_clips(clips: Sequence[Samples]) -> Profile | None:
    try:
        return Detector.builtin().enrol(clips, RATE_HZ, on_refusal=lambda _: None)
    except EnrolmentError:
        return None


def main() -> None:
    """Print, for each condition, the readings that a gate names and the mean shift of the other scores."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--training", action="store_true", help="use the training speakers, not the held-out ones")
    arguments = parser.parse_args()
    detector = Detector.builtin()
    reasons, shifts = defaultdict[str, Counter[str]](Counter), defaultdict[str, list[float]](list)
    speaker_count = 0
    for clips in _load_speakers(arguments.data, held_out=not arguments.training):
        if not (profile := _enrol_clips(clips[::2])):
            continue
        speaker_count += 1
        scores = {}
        for name, degrade in _CONDITIONS.items():
            degraded = [degrade(clip, 100 * speaker_count + index) for index, clip in enumerate(clips[1::2])]
            reading = detector.detect_together(degraded, RATE_HZ, profile=profile)
            scores[name] = np.nan if reading.score is None else reading.score
            if reading.reason_code in _CHANNEL_REASONS:
                reasons[name][reading.reason_code] += 1
            else:
                shifts[name].append(scores[name] - scores["unchanged"])
    print(
        f"| Condition | Named by a gate, of {speaker_count} speakers | Mean shift of the other scores |\n|---|---|---|"
    )
    for name in _CONDITIONS:
        named = ", ".join(f"{count} `{reason}`" for reason, count in reasons[name].most_common()) or "0"
        print(f"| {name} | {named} | {f'{np.nanmean(shifts[name]):+.2f}' if shifts[name] else ''} |")


if __name__ == "__main__":
    main()
