"""The decision and its steps, on synthetic tables."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.detection.decay import TimeDecay, compute_decay_weights
from sobervoice.detection.decision import compute_decision
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.selection import find_gated_readings
from sobervoice.detection.verification import SpeakerEmbeddings
from tests.detection.tables import NOISY, NON_SPEECH, NONTARGET, TARGET, MeanBackend, build_table

NO_PROFILE = EnrolledSpeaker.from_segments([])
VERIFIABLE_SPEAKER = EnrolledSpeaker(build_table({}), SpeakerEmbeddings(np.ones((1, 2), np.float32), np.ones(1)))
SEGMENT_KINDS = [TARGET, TARGET | {"raw": -3}, TARGET | NOISY, NONTARGET, NON_SPEECH]


def run_decision(segments, speaker=NO_PROFILE, backend=None, decay=None):
    return compute_decision(backend or MeanBackend(), segments, speaker, 0.05, decay)


def get_outcome(decision):
    return str(decision.reason_code) or str(decision.verdict)


def test_decay_weights_follow_their_formula():
    segments = build_table(*({"time_s": time_s} for time_s in (101, 100, 95, 90, 80.1, 80)))
    expected = [0, 1, 0.5**0.125, 0.5, 0.5**1.99**3, 0]
    assert compute_decay_weights(segments, TimeDecay(100, half_life_s=10)) == pytest.approx(expected)
    assert compute_decay_weights(segments, None).tolist() == [1] * 6


@pytest.mark.parametrize(
    ("passed_s", "target_s", "total_s", "expected"),
    [
        (10, 10, 10, False),
        (6, 10, 10, False),
        (5, 10, 10, True),  # Half of the target's speech failed.
        (2, 2, 2, False),  # It is short, but no gate made it so.
        (2.5, 4, 4, True),
        (4, 4, 60, False),  # Other people's speech does not count against the target.
        (3.5, 3.5, 60, True),  # So little may have passed verification by chance.
    ],
)
def test_a_reading_is_gated_unless_a_fair_sample_passes(passed_s, target_s, total_s, expected):
    assert find_gated_readings(*map(np.array, (passed_s, target_s, total_s)), min_speech_s=3) == expected


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([{"raw": 1}] * 2, "signs"),
        ([{"raw": -1}] * 2, "between_thresholds"),
        ([{"raw": -1.01}] * 2, "no_signs"),
        ([], "no_speech"),
        ([NON_SPEECH] * 3, "no_speech"),
        ([{}], "too_little_speech"),
        ([{}, {}, NOISY], "signs"),
        ([{}, {}, NOISY, NOISY], "noise"),
        ([{"snr_db": np.nan}] * 2, "noise"),
        ([{"speech_logit": 3}] * 2, "noise"),
        ([{"raw": np.nan}] * 2, "out_of_distribution"),
        ([{"raw": np.inf}] * 2, "out_of_distribution"),
        ([NONTARGET] * 3, "other_voice"),
        ([TARGET | {"verification_margin": np.nan}] * 3, "other_voice"),
        ([TARGET | {"verification_margin": 0.05}] * 3, "other_voice"),
        ([TARGET | {"duplicate_score": 0.99}] * 3, "already_enrolled"),
        ([TARGET] * 2 + [NONTARGET] * 20, "signs"),
        ([NONTARGET, NONTARGET, TARGET | NOISY], "other_voice"),
    ],
)
def test_each_table_gets_its_outcome(overrides, expected):
    assert get_outcome(run_decision(build_table(*overrides))) == expected


def test_profile_problems_take_precedence_over_gates():
    backend, segments = MeanBackend(), build_table(NOISY, NOISY)
    assert run_decision(segments, replace(NO_PROFILE, lacks_voiceprints=True)).reason_code == "voice_unknown"
    backend.min_profile_s = 6
    assert run_decision(segments, backend=backend).reason_code == "no_profile"


def test_only_passing_segments_are_scored_by_their_duration():
    decision = run_decision(build_table({"raw": 1, "speech_s": 1}, {"raw": 5, "speech_s": 3}, NOISY | {"raw": 99}))
    assert (decision.score, decision.speech_s) == (4, 4)
    assert decision.weights.tolist() == [1, 1, 0]
    assert decision.segment_reason_codes.tolist() == ["", "", "noise"]


def test_a_gated_reading_is_scored_on_the_target_speech_if_there_is_any():
    assert run_decision(build_table(TARGET | NOISY | {"raw": 7}, NONTARGET)).score == 7
    assert run_decision(build_table(NONTARGET | {"raw": 3}, NONTARGET | {"raw": 5})).score == 4


def test_a_narrow_margin_counts_only_while_nobody_else_speaks():
    target_segments = [TARGET, TARGET, TARGET | {"verification_margin": 0.2}]
    assert run_decision(build_table(*target_segments)).weights.tolist() == [1, 1, 1]
    decision = run_decision(build_table(*target_segments, *[NONTARGET] * 3))
    assert decision.weights[:3].tolist() == [1, 1, 0]
    assert decision.segment_reason_codes[2] == "other_voice"


def test_sustained_non_speech_raises_the_required_logit_unless_the_speaker_is_verified():
    speech = [{"speech_logit": 5}] * 2
    with_music = build_table(*speech, *[NON_SPEECH | {"end_s": 8}] * 3)
    assert get_outcome(run_decision(with_music)) == "noise"
    assert get_outcome(run_decision(with_music, VERIFIABLE_SPEAKER)) == "signs"
    assert get_outcome(run_decision(build_table(*speech, *[NON_SPEECH | {"end_s": 1}] * 30))) == "signs"


def test_a_stream_discounts_old_speech_and_shares_its_budget():
    backend = MeanBackend()
    segments = build_table({"time_s": 0, "raw": 99}, {"time_s": 300, "raw": 5}, {"time_s": 600, "raw": 2})
    decision = run_decision(segments, backend=backend, decay=TimeDecay(600))
    assert (decision.score, decision.speech_s, backend.comparison_count) == (3, 3, 36)


@given(st.lists(st.lists(st.sampled_from(SEGMENT_KINDS), min_size=5, max_size=5), min_size=1, max_size=4))
def test_a_batch_equals_its_readings_in_any_segment_order(readings):
    batch = run_decision(np.array([build_table(*overrides) for overrides in readings]))
    for index, overrides in enumerate(readings):
        single = run_decision(build_table(*reversed(overrides)))
        assert (single.verdict, single.reason_code) == (batch.verdict[index], batch.reason_code[index])
        assert single.score == pytest.approx(batch.score[index], nan_ok=True)
