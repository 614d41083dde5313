"""Matched text and check-ins, on the demo's first voice, which reads the same prompts on each day."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
import soxr

from scripts.prosody_change import ProsodyChange
from sobervoice import Detector, EnrolmentError, Monitor, Profile, SobervoiceError
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection import check_in as check_in_module
from sobervoice.detection.check_in import adapt_profile, draw_prompts, run_check_in
from tests.speech_samples import join_with_pauses, load_sentences

BUILTIN = Detector.builtin()
PROMPTS = [f"Sentence {index}" for index in range(5)]


def get_duration(reading):
    return next(marker.value for marker in reading.markers if marker.name == "duration")


def change_prosody(clips, tempo, semitones=0.0):
    return [ProsodyChange(tempo, semitones).apply(clip) for clip in clips]


@pytest.fixture(scope="module")
def profile():
    return BUILTIN.enrol(load_sentences(1)[:5], RATE_HZ, prompts=PROMPTS, day="2026-03-01")


@pytest.fixture(scope="module")
def repetition():
    return load_sentences(2)[:5]


@pytest.fixture
def check_in(profile, monkeypatch):
    """Run a check-in with replay detection off, since a synthetic voice repeats its timing exactly."""
    monkeypatch.setattr(check_in_module, "is_replay", lambda *_: False)

    def run(clips, prompts=PROMPTS, detector=BUILTIN):
        return run_check_in(detector, profile, clips, prompts, sample_rate=RATE_HZ, day="2026-03-02")

    return run


@pytest.mark.parametrize("tempo", [0.8, 0.92, 1.1])
def test_duration_follows_a_known_change(profile, repetition, tempo):
    unchanged, changed = (
        BUILTIN.detect_together(clips, RATE_HZ, profile=profile)
        for clips in (repetition, change_prosody(repetition, tempo))
    )
    assert get_duration(changed) / get_duration(unchanged) == pytest.approx(1 / tempo, abs=0.025)
    assert changed.matched_s == pytest.approx(changed.speech_s, rel=0.1)


@pytest.mark.parametrize("pause_s", [0.0, 1.0])
def test_sentences_pair_in_any_order_in_one_recording_and_in_a_stream(profile, repetition, pause_s):
    trimmed = [clip[slice(*np.flatnonzero(np.abs(clip) > 0.02)[[0, -1]])] for clip in repetition]
    files = BUILTIN.detect_together(trimmed, RATE_HZ, profile=profile)
    monitor = Monitor(profile=profile)
    *_, streamed = monitor.push(join_with_pauses(trimmed[::-1], pause_s)) + monitor.finish()
    assert streamed.matched_s == pytest.approx(files.matched_s, rel=0.15)
    assert get_duration(streamed) == pytest.approx(get_duration(files), abs=0.02)


def test_other_sentences_are_not_paired(profile):
    reading = BUILTIN.detect_together(load_sentences(2)[5:], RATE_HZ, profile=profile)
    assert "matched_s" not in reading.to_dict()
    assert "duration" not in [marker.name for marker in reading.markers]


@pytest.mark.parametrize("is_trained", [False, True])
def test_hurried_speech_is_too_fast(check_in, repetition, light, is_trained):
    result = check_in(change_prosody(repetition, 1.25), detector=light if is_trained else BUILTIN)
    assert (result.reading.reason_code, result.sitting) == ("too_fast", None)


def test_prompts_and_templates_survive_saving(profile, tmp_path):
    profile.save(tmp_path / "me.json")
    assert Profile.load(tmp_path / "me.json") == profile
    assert list(profile.prompts) == PROMPTS
    assert sum(profile.prompts.values()) == pytest.approx(profile.speech_s)


def test_without_verification_no_template_is_stored():
    unverified = Detector.of(None, verify_speaker=False).enrol(load_sentences(1)[:5], RATE_HZ, prompts=PROMPTS)
    assert not any(segment.template for segment in unverified.sittings[0].segments)
    with pytest.raises(SobervoiceError, match="no prompts"):
        draw_prompts(unverified)


def test_drawn_prompts_are_just_enough_and_vary():
    profile = BUILTIN.enrol(load_sentences(1), RATE_HZ, prompts=map(str, range(12)))
    draws = [draw_prompts(profile, Random(seed)) for seed in range(5)]
    assert len(set(map(tuple, draws))) == 5
    for prompts in draws:
        speech_s = [profile.prompts[prompt] for prompt in prompts]
        assert sum(speech_s[:-1]) < 10 <= sum(speech_s)


def test_wrong_sentences_or_a_wrong_order_are_refused(check_in, repetition):
    assert check_in(repetition).reading.reason_code in (None, "between_thresholds")
    for clips in (load_sentences(2)[5:10], repetition[::-1]):
        result = check_in(clips)
        assert (result.reading.verdict, result.reading.reason_code, result.sitting) == (
            "cannot_tell",
            "wrong_prompt",
            None,
        )


def test_one_slip_keeps_the_verdict_but_is_not_learned(check_in, repetition):
    result = check_in([*repetition[:4], load_sentences(2)[7]])
    assert result.reading.reason_code in (None, "between_thresholds")
    assert result.sitting is None


def test_a_replay_of_a_check_in_or_of_the_enrolment_is_refused(profile, check_in, repetition, monkeypatch):
    signatures = check_in(repetition).signatures
    monkeypatch.undo()
    without_signatures = profile.sittings[0].model_copy(update={"replay_signatures": ()})
    for clips, sitting, earlier in (
        (repetition, without_signatures, signatures),
        (load_sentences(1)[:5], profile.sittings[0], ()),
    ):
        faster = [soxr.resample(clip, RATE_HZ, RATE_HZ / 1.05) for clip in clips]
        result = run_check_in(BUILTIN, Profile(sittings=(sitting,)), faster, PROMPTS, earlier, sample_rate=RATE_HZ)
        assert (result.reading.reason_code, result.sitting) == ("replayed", None)


def test_a_profile_learns_once_a_day_and_keeps_its_supervised_sitting(profile, check_in, repetition):
    result, adapted = check_in(repetition), profile
    for day in range(2, 14):
        result = replace(result, sitting=result.sitting.model_copy(update={"day": f"2026-03-{day:02}"}))
        adapted = adapt_profile(adapted, result)
        assert adapt_profile(adapted, result) is None
    assert adapted.sittings[0] == profile.sittings[0]
    assert [sitting.day[-2:] for sitting in adapted.sittings[1:]] == [f"{day:02}" for day in range(6, 14)]
    assert adapted.prompts == profile.prompts
    assert get_duration(BUILTIN.detect_together(repetition, RATE_HZ, profile=adapted)) == pytest.approx(1, abs=0.01)


def test_adaptation_follows_faster_speech_but_slower_speech_only_to_one_standard_error(profile, check_in, repetition):
    for tempo, absorbed_share in ((1.08, 1.0), (0.92, None)):
        clips = change_prosody(load_sentences(1)[:5], tempo)
        result = check_in(clips)
        adapted = profile
        for day in range(2, 10):
            adapted = adapt_profile(
                adapted, replace(result, sitting=result.sitting.model_copy(update={"day": f"2026-03-{day:02}"}))
            )
        expected = 1.0 if absorbed_share else get_duration(result.reading) * np.exp(-0.04)
        assert get_duration(BUILTIN.detect_together(clips, RATE_HZ, profile=adapted)) == pytest.approx(
            expected, abs=0.005
        )


def test_speech_that_gets_signs_is_not_learned_or_added_unless_forced(profile, check_in):
    changed = load_sentences(3)[:5]
    result = check_in(change_prosody(load_sentences(2)[:5], 0.8, 1.5))
    assert (result.reading.verdict, adapt_profile(profile, result)) == ("signs", None)
    with pytest.raises(EnrolmentError, match="--force") as raised:
        BUILTIN.enrol(changed, RATE_HZ, profile=profile, on_refusal=lambda _: None)
    assert raised.value.reason_code == "signs"
    assert len(BUILTIN.enrol(changed, RATE_HZ, profile=profile, force=True, on_refusal=lambda _: None).sittings) == 2


@pytest.mark.parametrize(
    ("prompts", "message"), [(PROMPTS[:4], "5 recordings for 4"), (["?"] * 5, "not in the profile")]
)
def test_invalid_prompts_are_refused(check_in, repetition, prompts, message):
    with pytest.raises(SobervoiceError, match=message):
        check_in(repetition, prompts)
