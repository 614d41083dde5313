"""Speaker verification and duplicate detection, on synthetic embeddings and fingerprints."""

import numpy as np
import pytest

from sobervoice import Detector, EnrolmentError
from sobervoice.detection import detector as detector_module
from sobervoice.detection.duplicates import FingerprintIndex
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.segment_table import SegmentMeasurements
from sobervoice.detection.verification import (
    MIN_MEAN_MARGIN,
    MIN_MIXED_MARGIN,
    SpeakerEmbeddings,
    compute_mixing_factor,
    find_dominant_cluster,
    is_nontarget_speaker,
    score_against_dominant_cluster,
)

EMBEDDING_SIZE = 256


def draw_segments(speaker_seed, count, seed=0):
    """Return segments whose voiceprints scatter about one direction as much as those of one session do."""
    direction = np.random.default_rng(speaker_seed).normal(size=EMBEDDING_SIZE - 1)
    vectors = direction + np.random.default_rng([speaker_seed, seed, 1]).normal(size=(count, EMBEDDING_SIZE - 1))
    reliability = (0.5 / 1.5) ** 0.5
    vectors *= reliability / np.linalg.norm(vectors, axis=1, keepdims=True)
    voiceprints = np.pad(vectors, ((0, 0), (0, 1))).astype(np.float32)
    return [SegmentMeasurements({"speech_s": 2.0}, voiceprint.tobytes()) for voiceprint in voiceprints]


def test_the_target_has_a_similarity_of_one_and_an_impostor_of_zero():
    speaker = EnrolledSpeaker.from_segments(draw_segments(1, 20))
    target, impostor = (speaker.build_table(draw_segments(speaker_seed, 50, seed=1)) for speaker_seed in (1, 2))
    threshold = 0.32
    assert target["verification_margin"].mean() == pytest.approx(1 - threshold, abs=0.1)
    assert impostor["verification_margin"].mean() == pytest.approx(-threshold, abs=0.15)
    assert not is_nontarget_speaker(target["verification_margin"], target["speech_s"])


def test_only_segments_with_a_voiceprint_are_compared():
    enrolled, without_voiceprint = draw_segments(1, 3), SegmentMeasurements({"speech_s": 2.0})
    segments = [enrolled[0], without_voiceprint]
    assert EnrolledSpeaker.from_segments(enrolled).build_table(segments)["is_compared"].tolist() == [1, 0]
    assert not EnrolledSpeaker.from_segments(enrolled, verify=False).build_table(segments)["is_compared"].any()
    assert EnrolledSpeaker.from_segments([without_voiceprint]).lacks_voiceprints
    assert not EnrolledSpeaker.from_segments([without_voiceprint], verify=False).lacks_voiceprints


@pytest.mark.parametrize(("rejected_s", "mixing_factor"), [(0, 0), (1, 0.5), (3, 1), (30, 1)])
def test_the_required_margin_rises_with_other_peoples_speech(rejected_s, mixing_factor):
    speech_s = np.array([3.0, rejected_s])
    required_margin = MIN_MEAN_MARGIN + mixing_factor * (MIN_MIXED_MARGIN - MIN_MEAN_MARGIN)
    margins = np.array([[required_margin - 0.001, -1], [required_margin + 0.001, -1]])
    assert compute_mixing_factor(margins, speech_s) == pytest.approx([mixing_factor] * 2)
    assert is_nontarget_speaker(margins, speech_s).tolist() == [True, False]


@pytest.mark.parametrize("counts", [(10,), (8, 3), (3, 9, 2)])
def test_the_dominant_cluster_is_the_speaker_with_the_most_speech(counts):
    segments = [segment for seed, count in enumerate(counts) for segment in draw_segments(seed, count)]
    embeddings = SpeakerEmbeddings.from_segments(segments)
    expected_mask = np.repeat(np.array(counts) == max(counts), counts).tolist()
    assert find_dominant_cluster(embeddings).tolist() == expected_mask
    assert (score_against_dominant_cluster(embeddings) > MIN_MEAN_MARGIN).tolist() == expected_mask


def test_the_duplicate_score_is_the_highest_pearson_correlation():
    enrolled, unrelated = np.random.default_rng(0).integers(0, 200, (2, 150), dtype=np.uint8)
    index = FingerprintIndex([enrolled.tobytes()])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(enrolled, 50), 80)
    expected = max(np.corrcoef(window, unrelated[:80])[0, 1] for window in windows)
    assert index.compute_duplicate_score(unrelated[:80].tobytes()) == pytest.approx(expected, abs=1e-4)
    assert index.compute_duplicate_score((enrolled[30:110] // 2).tobytes()) > 0.999
    assert index.compute_duplicate_score(enrolled[:49].tobytes()) == 0


def test_a_voiceprint_that_is_not_finite_is_neither_accepted_nor_enrolled(voice01, monkeypatch):
    detector = Detector.builtin()
    profile = detector.enrol(voice01[1][:4])
    monkeypatch.setattr(detector_module, "extract_speaker_embedding", lambda _: np.full(256, np.nan, np.float32))
    assert detector.detect_together(voice01[3][:4], profile=profile).reason_code == "other_voice"
    for existing_profile in (None, profile):
        with pytest.raises(EnrolmentError):
            detector.enrol(voice01[2][:4], profile=existing_profile, on_refusal=lambda _: None)
