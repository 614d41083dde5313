import csv
import tracemalloc

import numpy as np
import pytest
import soxr

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.detector import Detector
from sobervoice.detection.monitor import Monitor
from sobervoice.errors import AudioError, SobervoiceError
from tests.speech_samples import add_road_noise, generate_melody, generate_silence, join_with_pauses, load_sentences


@pytest.fixture(scope="module")
def profile():
    return Detector.builtin().enrol(load_sentences(1), RATE_HZ)


def collect_readings(monitor, stream, chunk_size=10**9):
    chunks = (stream[offset : offset + chunk_size] for offset in range(0, len(stream), chunk_size))
    push = monitor.push_pcm16 if isinstance(stream, bytes) else monitor.push
    return [reading for chunk in chunks for reading in push(chunk)] + monitor.finish()


def generate_room_tone(duration_s):
    """Return faint noise, since a long digital silence is a dead input."""
    return np.random.default_rng(0).normal(0, 1e-4, round(duration_s * RATE_HZ)).astype(np.float32)


def convert_to_pcm16(samples):
    return np.round(samples * 30_000).astype("<i2")


def test_evidence_builds_to_a_verdict(profile):
    slowed = collect_readings(Monitor(profile=profile), join_with_pauses(load_sentences(3)))
    assert (slowed[0].verdict, slowed[-1].verdict) == ("cannot_tell", "signs")
    assert np.all(np.diff([reading.time_s for reading in slowed]) > 0)
    ordinary = [
        reading.verdict for reading in collect_readings(Monitor(profile=profile), join_with_pauses(load_sentences(2)))
    ]
    assert "signs" not in ordinary


@pytest.mark.parametrize(("rate_hz", "size"), [(16_000, 1), (16_000, 160), (44_100, 7), (48_000, 4097)])
def test_any_chunking_gives_the_readings_of_the_whole(profile, rate_hz, size):
    stream = soxr.resample(join_with_pauses(load_sentences(2)[:2], 0.5), RATE_HZ, rate_hz)
    whole = collect_readings(Monitor(profile=profile, sample_rate=rate_hz), stream)
    assert len(whole) >= 2
    assert collect_readings(Monitor(profile=profile, sample_rate=rate_hz), stream, size) == whole


def test_pcm_may_be_cut_inside_a_sample(profile):
    stream = convert_to_pcm16(join_with_pauses(load_sentences(2)[:2]))
    assert collect_readings(Monitor(profile=profile), stream.tobytes(), 333) == collect_readings(
        Monitor(profile=profile), stream
    )


def test_interleaved_streams_do_not_mix(profile):
    streams = [join_with_pauses(load_sentences(day))[: 8 * RATE_HZ] for day in (2, 3)]
    monitors, readings_by_stream = [Monitor(profile=profile) for _ in streams], [[], []]
    for offset in range(0, 8 * RATE_HZ, 1000):
        for monitor, stream, readings in zip(monitors, streams, readings_by_stream, strict=True):
            readings += monitor.push(stream[offset : offset + 1000, None])
    for monitor, stream, readings in zip(monitors, streams, readings_by_stream, strict=True):
        assert readings + monitor.finish() == collect_readings(Monitor(profile=profile), stream)


@pytest.mark.parametrize("bad", [np.full(99, np.nan), np.zeros((99, 2)), np.zeros(99, np.int64), np.array(["a"]), 1.0])
def test_a_bad_chunk_is_refused_and_changes_nothing(profile, bad):
    stream = soxr.resample(load_sentences(2)[0], RATE_HZ, 48_000)
    monitor = Monitor(profile=profile, sample_rate=48_000)
    readings = monitor.push(stream[:50_000])
    with pytest.raises(AudioError):
        monitor.push(bad)
    assert readings + collect_readings(monitor, stream[50_000:]) == collect_readings(
        Monitor(profile=profile, sample_rate=48_000), stream
    )


def test_evidence_halves_and_is_then_forgotten():
    once = np.concatenate([generate_silence(1), load_sentences(1)[1], generate_room_tone(20)])[: 20 * RATE_HZ]
    first, *later = (reading.speech_s for reading in collect_readings(Monitor(half_life_s=20), np.tile(once, 4)))
    assert np.divide(later, first) == pytest.approx([1.5] * 3, abs=0.02)


def test_the_same_speech_gets_the_same_score_and_threshold_two_hours_later(profile):
    monitor, speech = Monitor(profile=profile), join_with_pauses([generate_silence(0), *load_sentences(3)[:3]])
    first = monitor.push(speech)[-1]
    for _ in range(120):
        assert monitor.push(generate_room_tone(60.001)) == []
    later = monitor.push(speech)[-1]
    assert (later.score, later.threshold) == pytest.approx((first.score, first.threshold), abs=0.05)


def test_memory_is_flat():
    monitor, stream = Monitor(half_life_s=5), join_with_pauses(load_sentences(1))
    monitor.push(stream)
    tracemalloc.start()
    for _ in range(4):
        monitor.push(stream)
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < 100_000 < load_sentences(1)[0].nbytes


@pytest.mark.parametrize(
    "make", [lambda: generate_silence(0), lambda: add_road_noise(generate_silence(5), "cobble"), generate_melody]
)
def test_a_stream_without_speech_says_so_once(profile, make):
    monitor = Monitor(profile=profile)
    (reading,) = collect_readings(monitor, make())
    assert (reading.verdict, reading.score, reading.time_s) == ("cannot_tell", None, len(make()) / RATE_HZ)
    assert monitor.finish() == []
    with pytest.raises(SobervoiceError, match="finished"):
        monitor.push(generate_silence(1))


@pytest.mark.parametrize("setting", [{"half_life_s": 0}, {"sample_rate": 0}, {"sample_rate": float("nan")}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(SobervoiceError):
        Monitor(**setting)


def test_a_driver_on_the_highway_gets_verdicts(light):
    monitor = Monitor(light)
    readings = collect_readings(monitor, add_road_noise(join_with_pauses(load_sentences(3)), "highway"))
    assert {reading.reason_code for reading in readings} <= {None, "between_thresholds"}
    assert monitor.summary().verdict == "signs"


def test_the_radio_alone_gives_no_verdict_with_any_detector(shared_data, light):
    with (shared_data / "credits.csv").open() as table:
        songs = [shared_data / row["path"] for row in csv.DictReader(table) if row["content"] == "song"]
    verdicts = {reading.verdict for song in songs for reading in collect_readings(Monitor(light), load_audio(song))}
    assert verdicts == {"cannot_tell"}


def test_a_dead_input_is_reported_once_and_a_silent_speaker_is_not(profile):
    monitor = Monitor(profile=profile)
    assert monitor.push(generate_room_tone(12)) == []
    assert [(reading.reason_code, reading.time_s) for reading in monitor.push(generate_silence(25))] == [
        ("no_input", 22)
    ]
    assert collect_readings(Monitor(), generate_silence(11))[-1].reason_code == "no_input"
