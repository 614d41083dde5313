"""Simulated people, whose tempo and pitch vary as the built-in detector assumes."""

import numpy as np
import pytest

from sobervoice import Detector
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.backends.own_baseline import PITCH, RESPONSE_SPREAD, TEMPO, OwnBaselineBackend
from sobervoice.detection.decision import TimeDecay, compute_decision
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.segment_table import build_segment_table
from tests.detection.tables import CLEAN_SEGMENT
from tests.speech_samples import load_sentences

QUIET_SEGMENT = CLEAN_SEGMENT | {
    "speech_s": 2.5,
    "c50_db": 20,
    "bandwidth_hz": 8000,
    "clipped_share": 0,
    "sitting": 0,
    "day": 0,
}


def build_marker_table(slower, higher, **acoustics):
    """Return segments with the values `slower` and `higher` on the scales of tempo and pitch."""
    slower, higher = np.broadcast_arrays(np.asarray(slower, float), higher)
    table = np.tile(build_segment_table([QUIET_SEGMENT | acoustics]), slower.shape)
    table["tempo"] = np.exp(slower / TEMPO.factor)
    table["pitch_hz"] = 150 * 2 ** (higher / 12)
    return table


def run_decision(segments, baseline=None, decay=None):
    baseline = build_marker_table(np.zeros(10), 0) if baseline is None else baseline
    return compute_decision(
        OwnBaselineBackend(),
        segments,
        EnrolledSpeaker(baseline),
        0.05,
        decay,
    )


def simulate_speakers(dose, segment_count, seed=0):
    """Return 5,000 readings, whose errors include those of a ten-segment profile from another day."""
    random = np.random.default_rng(seed)
    response = dose * (1 + RESPONSE_SPREAD * random.normal(size=(2, 5000, 1)))

    def draw_marker(model, response):
        session_error = np.sqrt(2 * model.between_day_std**2 + model.one_second_std**2 / 25) * random.normal(
            size=(5000, 1)
        )
        return (
            model.small_change * response
            + session_error
            + model.one_second_std / 2.5**0.5 * random.normal(size=(5000, segment_count))
        )

    return build_marker_table(draw_marker(TEMPO, response[0]), draw_marker(PITCH, response[1]))


@pytest.mark.parametrize("count", [3, 10, 40])
def test_both_budgets_hold(count):
    assert 0.02 < np.mean(run_decision(simulate_speakers(0, count)).verdict == "signs") <= 0.05
    assert 0.06 < np.mean(run_decision(simulate_speakers(1, count)).verdict == "no_signs") <= 0.105


@pytest.mark.parametrize("every_s", [30, 90])
def test_the_false_alarm_budget_holds_for_an_hour_of_a_stream(every_s):
    stream = simulate_speakers(0, 3600 // every_s)[:800]
    stream["time_s"] = every_s * np.arange(stream.shape[1])
    verdicts = [
        run_decision(stream[:, max(0, now - 20) : now + 1], decay=TimeDecay(every_s * now)).verdict
        for now in range(stream.shape[1])
    ]
    assert 0 < np.mean((np.array(verdicts) == "signs").any(axis=0)) <= 0.05


@pytest.mark.parametrize(
    ("slower", "higher", "verdict"),
    [(-4, 0, "no_signs"), (-15, 0.5, "cannot_tell"), (0, 5, "cannot_tell"), (8, -4, "cannot_tell"), (25, 1, "signs")],
)
def test_a_change_of_either_marker_prevents_no_signs_and_pitch_alone_never_gives_signs(slower, higher, verdict):
    assert run_decision(build_marker_table(np.full(10, slower), higher)).verdict == verdict


def test_noise_and_a_room_make_a_change_count_for_less():
    quiet, noisy, reverberant = (
        run_decision(build_marker_table(np.full(10, 15), 1, **acoustics)).score
        for acoustics in ({}, {"snr_db": 3}, {"c50_db": 7})
    )
    assert max(noisy, reverberant) < 0.93 * quiet


def test_an_octave_error_moves_the_pitch_little():
    assert run_decision(build_marker_table(np.full(10, -5), [12, *[0] * 9])).verdict == "no_signs"


def test_between_day_variance_is_learned_only_from_several_days():
    def compute_score(offsets, days):
        sittings = [
            build_marker_table(np.full(10, offset), 0, sitting=i, day=days[i]) for i, offset in enumerate(offsets)
        ]
        return float(run_decision(build_marker_table(np.full(10, 15), 1), np.concatenate(sittings)).score)

    one_sitting = float(run_decision(build_marker_table(np.full(10, 15), 1), build_marker_table(np.zeros(40), 0)).score)
    assert compute_score([0] * 4, [0] * 4) == pytest.approx(one_sitting)
    assert compute_score([0] * 4, range(4)) > 1.2 * one_sitting
    assert compute_score([-20, 20, -20, 20], [0] * 4) < 0.7 * one_sitting


@pytest.mark.parametrize(
    ("tested", "baseline", "code"),
    [
        (build_marker_table(np.zeros(2), 0), None, "too_little_speech"),
        (build_marker_table(np.zeros(9), 0), build_marker_table(np.zeros(2), 0), "no_profile"),
        (build_marker_table(np.zeros(9), np.nan), None, "out_of_distribution"),
        (build_marker_table(np.zeros(9), 0, snr_db=-12), None, "noise"),
        (build_marker_table(np.zeros(9), 0), build_marker_table(np.zeros(9), 0, bandwidth_hz=4000), "band"),
    ],
)
def test_an_abstention_has_its_reason_code(tested, baseline, code):
    assert run_decision(tested, baseline).reason_code == code


def test_markers_are_given_in_words_with_and_without_a_profile():
    builtin = Detector.builtin()
    alone = builtin.detect_together(load_sentences(3), RATE_HZ)
    assert (alone.reason_code, alone.score, {marker.baseline for marker in alone.markers}) == (
        "no_profile",
        None,
        {None},
    )
    compared = builtin.detect_together(load_sentences(3), RATE_HZ, profile=builtin.enrol(load_sentences(1), RATE_HZ))
    markers = {marker.name: marker for marker in compared.markers}
    assert markers["pitch"].text.endswith("semitones higher than your baseline")
    assert markers["syllable rate"].text.endswith("% slower than your baseline")
    assert min(markers["pitch"].deviations, markers["syllable rate"].deviations) > 1
    assert "sober" not in compared.reason
