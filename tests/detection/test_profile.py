"""Profiles, enrolment, and whose voice counts."""

import os
import stat
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import sobervoice
from benchmarks.degradations import DEGRADATIONS
from sobervoice import Detector, EnrolmentError, Monitor, Profile, SobervoiceError, load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.rooms import Room
from sobervoice.errors import SavedFileError
from sobervoice.workflows.demo import CORPUS
from tests.speech_samples import generate_silence, join_with_pauses, load_sentences

BUILTIN = Detector.builtin()


@pytest.fixture(scope="module")
def profile():
    return BUILTIN.enrol(load_sentences(1), RATE_HZ)


@pytest.fixture(scope="module")
def impostor_clips():
    return [load_audio(path) for path in sorted((CORPUS.parent / "voice24").iterdir())]


def enrol_with_refusals(audios, **options):
    refusals = []
    profile = BUILTIN.enrol(audios, RATE_HZ, on_refusal=refusals.append, **options)
    return profile, [(refusal.index, refusal.reason_code) for refusal in refusals]


@pytest.mark.parametrize("trained", [False, True])
def test_only_the_target_speakers_speech_counts(profile, impostor_clips, light, trained):
    detector = light if trained else BUILTIN
    assert detector.detect_together(impostor_clips, RATE_HZ, profile=profile).reason_code == "other_voice"
    monitor = Monitor(detector, profile=profile)
    assert {reading.verdict for reading in monitor.push(join_with_pauses(impostor_clips * 2))} == {"cannot_tell"}
    alone = detector.detect_together(load_sentences(3), RATE_HZ, profile=profile)
    turns = join_with_pauses(
        [clip for pair in zip(load_sentences(3), impostor_clips * 2, strict=False) for clip in pair]
    )
    both = detector.detect(turns, RATE_HZ, profile=profile, segments=True)
    assert (both.verdict, both.score) == ("signs", pytest.approx(alone.score, abs=0.4))
    assert {segment.reason_code for segment in both.segments} >= {None, "other_voice"}


def test_verification_can_be_turned_off(profile, impostor_clips):
    unverified_detector = Detector.of(None, verify_speaker=False)
    assert unverified_detector.detect_together(impostor_clips, RATE_HZ, profile=profile).reason_code != "other_voice"
    without = unverified_detector.enrol(load_sentences(1), RATE_HZ)
    assert not any(segment.voiceprint for segment in without.sittings[0].segments)
    assert BUILTIN.detect_together(load_sentences(3), RATE_HZ, profile=without).reason_code == "voice_unknown"


@pytest.mark.parametrize("target_index", [0, 1])
def test_the_target_speakers_channel_is_selected(profile, impostor_clips, target_index, tmp_path):
    target, other = join_with_pauses(load_sentences(3)), join_with_pauses(impostor_clips)
    soundfile.write(
        path := tmp_path / "two.wav", np.roll([target, np.resize(other, len(target))], target_index, 0).T, RATE_HZ
    )
    assert BUILTIN.detect(path, profile=profile) == BUILTIN.detect(path, profile=profile, channel=target_index + 1)
    assert list(sobervoice.monitor(path, profile=profile))[-1].reason_code in (None, "between_thresholds")
    with pytest.raises(SobervoiceError, match="--channel"):
        BUILTIN.detect(path)


def test_an_enrolled_recording_is_recognised_after_a_codec(profile, tmp_path):
    soundfile.write(
        tmp_path / "again.mp3", 0.5 * join_with_pauses([generate_silence(0.123), *load_sentences(1)[:5]]), RATE_HZ
    )
    assert BUILTIN.detect(tmp_path / "again.mp3", profile=profile).reason_code == "already_enrolled"


def test_enrolment_names_what_it_leaves_out_and_goes_on(impostor_clips):
    good, (noisy, echoing, clipped, shared) = load_sentences(1), np.array_split(np.arange(len(load_sentences(2))), 4)
    poor = [
        generate_silence(2),
        DEGRADATIONS["highway"](load_sentences(2)[noisy[0]], 0),
        Room(1.2, -5).apply(load_sentences(2)[echoing[0]]),
        DEGRADATIONS["clipped"](load_sentences(2)[clipped[0]], 0),
        impostor_clips[0],
        join_with_pauses([*(load_sentences(2)[index] for index in shared), *impostor_clips[1:3]]),
        good[0],
        np.full(99, np.nan),
    ]
    profile, refused = enrol_with_refusals([*good, *poor])
    codes = ["no_speech", "noise", "room", "clipped", "other_voice", "other_voice", "already_enrolled", "unreadable"]
    assert refused == list(enumerate(codes, len(good)))
    assert profile.clips == len(good)


@pytest.mark.parametrize("case", ["too little", "silence", "two people", "another person added"])
def test_enrolment_refuses(case, profile, impostor_clips):
    audios, existing_profile, code = {
        "too little": (load_sentences(1)[:1], None, "too_little_speech"),
        "silence": ([generate_silence(2)], None, "no_speech"),
        "two people": ([*load_sentences(1)[:6], *impostor_clips[:6]], None, "other_voice"),
        "another person added": (impostor_clips, profile, "other_voice"),
    }[case]
    with pytest.raises(EnrolmentError) as raised:
        enrol_with_refusals(audios, profile=existing_profile)
    assert raised.value.reason_code == code


def test_sittings_are_added_by_day_and_can_be_removed(profile, tmp_path):
    for index, samples in enumerate(load_sentences(2)[:4]):
        soundfile.write(tmp_path / f"{index}.wav", samples, RATE_HZ)
        os.utime(tmp_path / f"{index}.wav", (0, 1.7e9 + index // 2 * 86_400))
    extended = BUILTIN.enrol(sorted(tmp_path.iterdir()), profile=profile)
    assert [(sitting.id, sitting.clips) for sitting in extended.sittings] == [("1", 12), ("2", 2), ("3", 2)]
    assert extended.without("2").without("3") == profile
    for sitting_id, cause in (("7", "choose from: 1"), ("1", "only sitting")):
        with pytest.raises(SobervoiceError, match=cause):
            profile.without(sitting_id)


def test_a_profile_survives_retraining(light, demo_corpus, voice01):
    fewer = replace(demo_corpus, utterances=demo_corpus.utterances[:-1])
    retrained = sobervoice.train(fewer, jobs=1)
    assert retrained.fingerprint != light.fingerprint
    old, new = (
        retrained.detect_together(voice01[3], profile=detector.enrol(voice01[1])) for detector in (light, retrained)
    )
    assert old == new
    assert new.score != retrained.detect_together(voice01[3]).score


def test_a_profile_without_the_detectors_features_says_so(profile, light, voice01):
    reading = light.detect_together(voice01[3], profile=profile)
    assert "did not move the score" in reading.notes[0]
    assert reading.score == pytest.approx(light.detect_together(voice01[3]).score, abs=0.3)


def test_a_profile_is_private_whole_and_replaces_no_recording(profile, tmp_path):
    profile.save(tmp_path / "me")
    profile.save(tmp_path / "me")
    assert Profile.load(tmp_path / "me") == profile
    assert sys.platform == "win32" or stat.S_IMODE((tmp_path / "me").stat().st_mode) == 0o600
    (tmp_path / "me").write_text((tmp_path / "me").read_text().replace('"pitch_hz": 1', '"pitch_hz": 2', 1))
    with pytest.raises(SavedFileError, match="damaged"):
        Profile.load(tmp_path / "me")
    (tmp_path / "first.wav").write_bytes(b"RIFF")
    with pytest.raises(SobervoiceError, match="did not write it"):
        profile.save(tmp_path / "first.wav")


def test_a_second_enrol_must_say_whether_it_adds_or_replaces(voice01, tmp_path):
    path = tmp_path / "me.json"
    sobervoice.enrol(voice01[1], path)
    with pytest.raises(SobervoiceError, match=r"--add .* --replace"):
        sobervoice.enrol(voice01[2], path)
    assert Profile.load(path).clips == 12
    assert sobervoice.enrol(voice01[2][:1], path, add=True).clips == Profile.load(path).clips == 13
    assert sobervoice.enrol(voice01[2][:5], path, replace=True).clips == Profile.load(path).clips == 5
