"""Measure speech detection, and the monitor's latency, throughput and memory over two hours.

The shipped networks were trained on none of these speakers, tracks or generated cars.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil
from scipy import signal

from benchmarks.corpora import load_held_out_speaker, train_demo_detector
from benchmarks.harness import Timing, run_benchmarks, time_functions
from scripts import open_data
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.audio.segmenter import segment_audio
from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.data.corpus.read import read_corpus
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.detection.detector import Detector
from sobervoice.detection.monitor import Monitor
from sobervoice.features.cached_audio import CachedAudio

CHUNK_SAMPLES = RATE_HZ // 50
EXCERPT_SAMPLES = 4 * RATE_HZ
CONDITIONS = ("clean", "city", "highway", "cobble", "city+music10", "highway+music5", "cobble+music5")

# With a lower cutoff than 300 Hz, Silero finds less speech on cobbles.
_PEER_HIGH_PASS = signal.butter(8, 300, "highpass", fs=RATE_HZ, output="sos")
_PEER_RMS = 0.05

type SpeechFinder = Callable[[Samples], list]


def _select_held_out_utterances(data_directory: Path, step: int) -> list[Utterance]:
    speakers = {row["speaker"] for row in open_data.list_speech_rows(data_directory, "everyday.csv", held_out=True)}
    utterances = read_corpus(data_directory / "everyday.csv", labelled=False).utterances
    return [utterance for utterance in utterances if utterance.speaker in speakers][::step]


@contextmanager
def _create_held_out_cabin(data_directory: Path) -> Iterator[Cabin]:
    with tempfile.TemporaryDirectory() as music_directory:
        for row in open_data.list_sound_rows(data_directory, "music", held_out=True):
            shutil.copy(data_directory / row["path"], music_directory)
        yield Cabin(music=music_directory)


def _preprocess_for_peer(samples: Samples) -> Samples:
    """High-pass filter and RMS-normalise `samples`, as an engineer would before passing car audio to Silero."""
    filtered = signal.sosfilt(_PEER_HIGH_PASS, samples)
    return (filtered * (_PEER_RMS / (filtered.std() + 1e-9))).astype(np.float32)


def _compare_with_silero(job: str, clips: list[Samples], run_silero: SpeechFinder) -> Timing:
    """Time both detectors on `clips`, and note the share of clips in which each finds speech."""
    rates: dict[str, float] = {}

    def record_detection_rate(name: str, find_speech: SpeechFinder) -> None:
        rates[name] = float(np.mean([bool(find_speech(clip)) for clip in clips]))

    duration_s, segmenter_duration_s, peer_duration_s, _ = time_functions(
        partial(record_detection_rate, "ours", lambda clip: CachedAudio.from_samples(clip).find_speech_spans()),
        partial(record_detection_rate, "segmenter", lambda clip: list(segment_audio([clip]))),
        partial(record_detection_rate, "peer", lambda clip: run_silero(_preprocess_for_peer(clip))),
        partial(record_detection_rate, "default", run_silero),
        repeat_count=1,
        warm_up=False,
    )
    note = (
        f"speech in {rates['ours']:.1%} of {len(clips)}; Silero {rates['peer']:.1%} (default {rates['default']:.1%}); "
        f"{sum(map(len, clips)) / RATE_HZ / duration_s:,.0f}x real time; "
        f"the segmenter alone {rates['segmenter']:.1%} in {segmenter_duration_s:.2g} s"
    )
    peer_name = "Silero VAD, high-passed and normalised"
    return Timing(f"Find and analyse speech: {job}", duration_s, peer_name, peer_duration_s, note)


def benchmark_speech_detection(data_directory: Path, quick: bool, step: int = 4) -> Iterator[Timing]:
    """Compare speech detection with Silero's on every `step`-th held-out clip in each condition, and on music."""
    import silero_vad

    # Silero's fastest model, at its default thresholds.
    run_silero = partial(silero_vad.get_speech_timestamps_sequence, model=silero_vad.load_silero_vad(sequence=True))
    utterances = _select_held_out_utterances(data_directory, 64 if quick else step)
    _compare_with_silero("warm-up", [utterances[0].load()], run_silero)
    with _create_held_out_cabin(data_directory) as cabin:
        for condition in CONDITIONS:
            clips = [cabin.draw_clip(utterance, condition, TEST_PART).load() for utterance in utterances]
            yield _compare_with_silero(condition, clips, run_silero)
    track_rows = open_data.list_sound_rows(data_directory, "music", held_out=True)
    for kind in ("instrumental", "song"):
        paths = [data_directory / row["path"] for row in track_rows if row["content"] == kind][: 1 if quick else None]
        excerpts = [
            track[start : start + EXCERPT_SAMPLES]
            for track in map(load_audio, paths)
            for start in range(0, len(track) - EXCERPT_SAMPLES + 1, EXCERPT_SAMPLES)
        ]
        yield _compare_with_silero(f"{kind} alone, {len(paths)} tracks in excerpts of 4 s", excerpts, run_silero)


def benchmark_speech_detection_short(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Compare speech detection on half as many clips."""
    return benchmark_speech_detection(data_directory, quick, step=8)


def _measure_latency(detector: Detector, utterances: list[Utterance], cabin: Cabin, condition: str) -> Timing:
    """Measure from the end of speech, as found in the clean clip, to the next reading: buffering plus computation."""
    latencies_s = []
    for utterance in utterances:
        clean_audio = CachedAudio.from_samples(np.pad(utterance.load(), RATE_HZ))
        if not (spans := clean_audio.find_speech_spans()):
            continue
        speech_end = spans[-1][0] + clean_audio.get_slice(spans[-1]).analysis.speech_end_index
        mix = cabin.draw_clip(utterance, condition, TEST_PART).mix
        samples = mix.apply(clean_audio.samples) if mix else clean_audio.samples
        monitor = Monitor(detector)
        for chunk_end in range(CHUNK_SAMPLES, len(samples) + 1, CHUNK_SAMPLES):
            start_s = perf_counter()
            if monitor.push(samples[chunk_end - CHUNK_SAMPLES : chunk_end]) and chunk_end > speech_end:
                latencies_s.append((chunk_end - speech_end) / RATE_HZ + perf_counter() - start_s)
                break
    note = (
        f"median; 90 % within {np.quantile(latencies_s, 0.9):.2f} s; "
        f"a reading follows for {len(latencies_s)} of {len(utterances)} clips"
    )
    return Timing(f"End of speech to reading, `light`: {condition}", float(np.median(latencies_s)), note=note)


def benchmark_latency(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Measure the monitor's latency with a `light` detector in three conditions."""
    utterances = _select_held_out_utterances(data_directory, 160 if quick else 12)
    with tempfile.TemporaryDirectory() as temporary_name, _create_held_out_cabin(data_directory) as cabin:
        detector = train_demo_detector("light", Path(temporary_name))
        detector.detect(utterances[0].load(), RATE_HZ)  # warm-up
        for condition in ("clean", "highway", "city+music10"):
            yield _measure_latency(detector, utterances, cabin, condition)


def _measure_throughput(name: str, monitor: Monitor, speech: Samples, minute_count: int) -> Timing:
    """Push `speech`, which lasts one minute, through `monitor` `minute_count` times."""
    chunks = np.split(speech, 600)
    memory_mb = []
    reading_count = 0
    start_s = perf_counter()
    for _ in range(minute_count):
        reading_count += sum(len(monitor.push(chunk)) for chunk in chunks)
        memory_mb.append(psutil.Process().memory_info().rss / 1e6)
    duration_s = perf_counter() - start_s
    note = (
        f"{60 * minute_count / duration_s:.0f}x real time, {reading_count} readings; memory grew by "
        f"{memory_mb[-1] - memory_mb[minute_count // 10]:.1f} MB after the first tenth"
    )
    return Timing(f"Monitor {minute_count} min of speech in 100 ms chunks, {name}, one core", duration_s, note=note)


def benchmark_throughput(data_directory: Path, quick: bool, minute_count: int = 120) -> Iterator[Timing]:
    """Measure the monitor's speed and memory growth on streams of `minute_count` minutes."""
    enrolment_clips, speech = load_held_out_speaker(data_directory)
    minute_count = 1 if quick else minute_count
    with tempfile.TemporaryDirectory() as temporary_name:
        light_detector = train_demo_detector("light", Path(temporary_name))
        yield _measure_throughput("`light`", Monitor(light_detector), speech, minute_count)
        for name, detector in (("`light`", light_detector), ("built-in", Detector.builtin())):
            monitor = Monitor(detector, profile=detector.enrol(enrolment_clips, RATE_HZ))
            yield _measure_throughput(f"{name} with a profile", monitor, speech, minute_count)


def benchmark_throughput_short(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Measure the monitor on streams of 20 minutes."""
    return benchmark_throughput(data_directory, quick, minute_count=20)


if __name__ == "__main__":
    run_benchmarks(benchmark_speech_detection, benchmark_latency, benchmark_throughput)
