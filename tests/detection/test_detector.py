"""The contract of `Detector`, for each backend."""

import json

import numpy as np
import pytest
import soundfile
import soxr

import sobervoice
from benchmarks.degradations import DEGRADATIONS
from sobervoice import Detector, Monitor, SobervoiceError
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.road_noise import RoadNoiseSource
from sobervoice.data.cabin.rooms import Room
from tests.speech_samples import generate_silence, join_with_pauses, load_sentences, resample_round_trip


@pytest.fixture(scope="module", params=["light", "builtin"])
def enrolled(request, voice01):
    detector = Detector.builtin() if request.param == "builtin" else request.getfixturevalue(request.param)
    return detector, detector.enrol(voice01[1])


@pytest.fixture(scope="module")
def speech():
    return join_with_pauses(load_sentences(3)[:4], 0.6)


@pytest.mark.parametrize(
    "audio",
    [
        np.zeros(0),
        np.sin(np.arange(320)),
        np.zeros(48_000),
        np.full(48_000, 0.3),
        RoadNoiseSource("cobble", 1).get_loop()[:80_000],
    ],
    ids=["nothing", "20 ms", "silence", "DC", "road"],
)
def test_without_speech_there_is_no_score(enrolled, audio):
    detector, profile = enrolled
    reading = json.loads(detector.detect(audio, RATE_HZ, profile=profile, segments=True).to_json())
    assert (reading["verdict"], reading["reason_code"]) == ("cannot_tell", "no_speech")
    assert (reading["score"], reading["speech_s"]) == (None, 0)


@pytest.mark.parametrize(
    ("name", "rate_hz", "subtype", "gain"),
    [("a.wav", 44_100, "PCM_16", 1), ("a.flac", 48_000, "PCM_24", 1), ("a.wav", 16_000, "PCM_16", 0.1)],
)
def test_rate_encoding_and_level_hardly_move_the_score(enrolled, speech, tmp_path, name, rate_hz, subtype, gain):
    detector, profile = enrolled
    soundfile.write(tmp_path / name, gain * soxr.resample(speech, RATE_HZ, rate_hz), rate_hz, subtype)
    expected = detector.detect(speech, RATE_HZ, profile=profile).score
    assert detector.detect(tmp_path / name, profile=profile).score == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("day", [2, 3])
@pytest.mark.parametrize("pause_s", [0.5, 2.0, 9.0])
def test_files_one_recording_and_a_stream_score_alike(enrolled, day, pause_s):
    detector, profile = enrolled
    files = detector.detect_together(load_sentences(day), RATE_HZ, profile=profile)
    joined = detector.detect(join_with_pauses(load_sentences(day), pause_s), RATE_HZ, profile=profile)
    monitor = Monitor(detector, profile=profile)
    *_, last = monitor.push(join_with_pauses(load_sentences(day), pause_s)) + monitor.finish()
    assert (joined.score, last.score) == pytest.approx((files.score, files.score), abs=0.3, rel=0.1)
    assert (monitor.summary().score, monitor.summary().verdict) == (joined.score, joined.verdict)


def test_a_change_is_found_and_a_repeated_file_is_no_new_evidence(enrolled, voice01):
    detector, profile = enrolled
    assert detector.detect_together(voice01[2], profile=profile).reason_code in (None, "between_thresholds")
    assert detector.detect_together(voice01[2], profile=profile).verdict != "signs"
    once = detector.detect_together(voice01[3], profile=profile)
    assert (once.verdict, once.reason_code) == ("signs", None)
    assert detector.detect_together(voice01[3] * 3, profile=profile).score == once.score


@pytest.mark.parametrize(
    ("degrade", "code"),
    [
        (lambda samples: resample_round_trip(samples, 8000), "band"),
        (lambda samples: DEGRADATIONS["clipped"](samples, 0), "clipped"),
        (Room(1.8, -12).apply, "room"),
    ],
)
def test_a_degraded_recording_has_a_score_a_reason_and_no_verdict(enrolled, speech, degrade, code):
    detector, profile = enrolled
    reading = detector.detect(degrade(speech), RATE_HZ, profile=profile)
    assert (reading.verdict, reading.reason_code) == ("cannot_tell", code)
    assert reading.score is not None


def test_a_smaller_budget_raises_the_threshold_and_nothing_else(enrolled, speech):
    detector, profile = enrolled
    default, strict = (
        Detector.of(detector, budget).detect(speech, RATE_HZ, profile=profile) for budget in (None, 0.001)
    )
    assert strict.threshold > default.threshold + 0.5
    assert strict.score == default.score


@pytest.mark.parametrize("budget", [0.0, 5, 0.5, float("nan"), "0.05"])
def test_a_budget_that_is_no_share_is_refused(budget):
    with pytest.raises(SobervoiceError, match=r"such as 0\.01"):
        Detector.of(None, budget)


def test_segments_have_their_times_and_their_standalone_scores(light):
    stream = np.concatenate(
        [
            generate_silence(3),
            load_sentences(3)[1],
            generate_silence(3),
            DEGRADATIONS["clipped"](load_sentences(3)[1], 0),
        ]
    )
    first, second = light.detect(stream, RATE_HZ, segments=True).segments
    assert (first.start_s, first.end_s) == pytest.approx((3, 3 + len(load_sentences(3)[1]) / RATE_HZ), abs=0.3)
    assert (first.reason_code, second.reason_code) == (None, "clipped")
    alone = light.detect(stream[: 8 * RATE_HZ], RATE_HZ)
    assert alone.score == pytest.approx(first.score)
    assert "segments" not in alone.to_dict()


def test_a_whole_clip_detector_matches_its_training_audio(demo_corpus):
    quiet_only = sobervoice.train(demo_corpus, recipe="svm-clean", jobs=1)
    files = quiet_only.detect_together(load_sentences(3), RATE_HZ)
    joined = quiet_only.detect(join_with_pauses(load_sentences(3), 2.0), RATE_HZ, segments=True)
    assert files.verdict == joined.verdict == "signs"
    assert len(joined.segments) >= len(load_sentences(3))
    assert quiet_only.detect(DEGRADATIONS["highway"](load_sentences(3)[0], 0), RATE_HZ).reason_code == "noise"
