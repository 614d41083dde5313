"""Time the log-mel spectrogram against librosa's, with the same settings, on one core."""

from pathlib import Path

import librosa
import numpy as np

from benchmarks.corpora import load_speech
from benchmarks.harness import Timing, run_benchmarks, time_functions
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.logmel import BAND_COUNT, FRAME_SAMPLES, HOP_SAMPLES, compute_log_mel


def _compute_peer_log_mel(samples: Samples) -> Samples:
    power = librosa.feature.melspectrogram(
        y=samples, sr=RATE_HZ, n_fft=FRAME_SAMPLES, hop_length=HOP_SAMPLES, n_mels=BAND_COUNT, center=False
    )
    return librosa.power_to_db(power, top_db=None)


def _time_clips(speech: Samples, clip_s: int) -> Timing:
    clips = speech.reshape(-1, clip_s * RATE_HZ)
    duration_s, peer_duration_s = time_functions(
        lambda: list(map(compute_log_mel, clips)), lambda: list(map(_compute_peer_log_mel, clips)), repeat_count=15
    )
    difference_db = max(np.abs(compute_log_mel(clip) - _compute_peer_log_mel(clip)).max() for clip in clips)
    note = f"{len(speech) / RATE_HZ / duration_s:,.0f}x real time; values differ by at most {difference_db:.1g} dB"
    return Timing(f"Log-mel of {len(clips)} clips of {clip_s} s", duration_s, "librosa", peer_duration_s, note)


def benchmark_log_mel(data_directory: Path, quick: bool) -> list[Timing]:
    """Time 480 s of speech in clips of 4 s and of 60 s, and note the largest difference in the values."""
    speech = load_speech(data_directory, 60 if quick else 480)
    return [_time_clips(speech, 4), _time_clips(speech, 60)]


if __name__ == "__main__":
    run_benchmarks(benchmark_log_mel)
