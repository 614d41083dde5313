"""The pipeline's constants outside its graphs. The keys belong to the export format, and formulas.md defines them."""

from typing import Any

import numpy as np

from sobervoice.audio import segmenter, voice_activity
from sobervoice.audio.analysis import NUCLEI_FRAME_RATE_HZ
from sobervoice.audio.quality import WIDE_BAND_HZ
from sobervoice.audio.samples import RATE_HZ
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.audio.voice_activity import VoiceActivityDetector
from sobervoice.detection import abstention, decay, duplicates, gates, matching, selection, verification
from sobervoice.detection.backends import calibration, marker_model, matched_text, own_baseline
from sobervoice.detection.backends.calibration import ConditionCalibration, ScoreDistribution
from sobervoice.detection.backends.marker_model import MarkerModel
from sobervoice.detection.backends.matched_text import MatchedMarkerModel
from sobervoice.detection.backends.own_baseline import OwnBaselineBackend
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.reasons import to_finite_or_none
from sobervoice.detection.segment_table import build_segment_table
from sobervoice.features import alignment, voiceprint
from sobervoice.features.mel import compute_mel_edges_hz

type Section = dict[str, Any]


def serialize_constants(detector: Detector) -> Section:
    """Return the sections of preprocessing.json that hold the constants of `detector`."""
    backend = detector.backend
    sections = {
        "audio": {"rate_hz": RATE_HZ, "channels": 1, "full_scale": 1.0},
        "segmenter": _serialize_segmenter(backend.segmentation),
        "gates": _serialize_gates(detector),
        "speaker": _serialize_verification(detector),
        "template": _serialize_template(),
        "matching": _serialize_matching(),
        "decision": _serialize_decision(detector),
    }
    if isinstance(backend, TrainedBackend):
        thresholds = _compute_segment_thresholds(backend, detector.false_alarms)
        return sections | thresholds | {"calibration": _serialize_calibration(backend)}
    assert isinstance(backend, OwnBaselineBackend)
    return sections | {"own_baseline": _serialize_builtin(backend)}


def _serialize_segmenter(config: SegmentationConfig) -> Section:
    return {
        "margin_s": config.margin_s,
        "longest_s": config.longest_s,
        "whole_clips": config.whole_clips,
        "frame": voice_activity.FRAME_SAMPLES,
        "hop": voice_activity.HOP_SAMPLES,
        "bins": voice_activity.BIN_COUNT,
        "past_frames": voice_activity.PAST_FRAMES,
        "lag": VoiceActivityDetector.LATENCY_SAMPLES,
        "opens_logit": segmenter.ONSET_LOGIT,
        "stays_open_logit": segmenter.OFFSET_LOGIT,
        "closing_pause_s": segmenter.MIN_PAUSE_S,
        "shortest_speech_s": segmenter.MIN_SPEECH_S,
        "forced_cut_share": segmenter.SPLIT_SEARCH_SHARE,
    }


def _serialize_gates(detector: Detector) -> list[Section]:
    limits = detector.backend.get_limits(EnrolledSpeaker.from_segments([]))
    sections = []
    for gate in gates.GATES:
        low, high = limits.get(gate.column, gate.default_limits)
        sections.append({"column": gate.serialized_name, "reason_code": gate.reason_code, "low": low, "high": high})
    return sections


def _serialize_verification(detector: Detector) -> Section:
    return {
        "verify": detector.verify_speaker,
        "version": voiceprint.VERSION,
        "segment_threshold": voiceprint.SEGMENT_THRESHOLD,
        "usual_consistency": voiceprint.TYPICAL_CONSISTENCY,
        "prior_weight": voiceprint.PRIOR_WEIGHT,
        "least_consistency": voiceprint.MIN_CONSISTENCY,
        "strictness": voiceprint.CONSISTENCY_EXPONENT,
        "margin": verification.EMBEDDING_PADDING_SAMPLES,
        "nuclei_steps": duplicates.QUANTIZATION_STEPS,
        "shortest_rhythm": duplicates.MIN_FINGERPRINT_FRAMES,
        "longest_rhythm": duplicates.MAX_FINGERPRINT_FRAMES,
    }


def _serialize_template() -> Section:
    return {
        "frame": alignment.FRAME_SAMPLES,
        "hop": alignment.HOP_SAMPLES,
        "max_frame_count": alignment.MAX_FRAME_COUNT,
        "band_edges_hz": compute_mel_edges_hz(
            alignment.BAND_COUNT, low_hz=alignment.LOW_HZ, high_hz=alignment.HIGH_HZ
        ).tolist(),
        "cepstrum_count": alignment.CEPSTRUM_COUNT,
        "spectral_floor": alignment.SPECTRAL_FLOOR,
        "lifter_exponent": alignment.LIFTER_EXPONENT,
        "norm_offset": alignment.NORM_OFFSET,
        "full_weight_nucleus": alignment.FULL_WEIGHT_NUCLEUS,
        "cepstrum_scale": alignment.CEPSTRUM_SCALE,
        "max_level": alignment.MAX_LEVEL,
        "delta_weight": alignment.DELTA_WEIGHT,
    }


def _serialize_matching() -> Section:
    return {
        "garbage_stds": alignment.GARBAGE_STDS,
        "warp_cost": alignment.WARP_COST,
        "match_cost": alignment.MATCH_COST,
        "partial_cost": alignment.PARTIAL_COST,
        "edge_frames": alignment.EDGE_FRAMES,
        "max_reference_frames": matching.MAX_REFERENCE_S * NUCLEI_FRAME_RATE_HZ,
        "max_supervised_sittings": matching.MAX_SUPERVISED_SITTINGS,
        "recent_day_count": matching.RECENT_DAY_COUNT,
        "max_duration_ratio": matching.MAX_DURATION_RATIO,
        "margin_slope": verification.MATCH_MARGIN_SLOPE,
        "neutral_distance": verification.NEUTRAL_DISTANCE,
        "single_day_allowance": verification.SINGLE_DAY_ALLOWANCE,
        "snr_range_db": verification.MATCH_SNR_RANGE_DB,
        "c50_range_db": verification.MATCH_C50_RANGE_DB,
        "min_matched_share": matched_text.MIN_MATCHED_SHARE,
        "quiet_snr_db": marker_model.QUIET_SNR_DB,
        "dry_c50_db": marker_model.DRY_C50_DB,
        "duration": _serialize_matched_marker_model(matched_text.DURATION),
        "pitch": _serialize_matched_marker_model(matched_text.MATCHED_PITCH),
    }


def _serialize_matched_marker_model(model: MatchedMarkerModel) -> Section:
    return {
        "column": model.column,
        "factor": model.factor,
        "reach": model.winsorization_limit,
        "second_deviation": model.one_second_std,
        "day_deviation": model.between_day_std,
        "noise_deviation": model.noise_std,
        "room_deviation": model.reverberation_std,
    }


def _serialize_decision(detector: Detector) -> Section:
    return {
        "false_alarms": detector.false_alarms,
        "min_speech_s": detector.backend.min_speech_s,
        "min_profile_s": detector.backend.min_profile_s,
        "min_owner_s": selection.MIN_TARGET_SPEECH_S,
        "min_mean_voice": verification.MIN_MEAN_MARGIN,
        "min_mixed_voice": verification.MIN_MIXED_MARGIN,
        "min_mean_speech_logit": abstention.MIN_MEAN_SPEECH_LOGIT,
        "more_logit_among_music": abstention.MUSIC_LOGIT_PENALTY,
        "bump_s": abstention.MAX_TRANSIENT_S,
        "min_slowing_z_score": abstention.MIN_SLOWING_Z_SCORE,
        "half_life_s": decay.HALF_LIFE_S,
        "forgotten_half_lives": decay.MAX_AGE_HALF_LIVES,
        "tests_per_half_life": decay.COMPARISONS_PER_HALF_LIFE,
    }


def _compute_segment_thresholds(backend: TrainedBackend, false_alarms: float) -> Section:
    """Return the thresholds for one segment of average duration. It has no acoustics, so every condition applies."""
    segments = build_segment_table([{"speech_s": backend.metadata.calibration.segment_s, "raw": 0}])
    _, upper_threshold, lower_threshold = backend.score_segments(
        segments, np.ones(1), EnrolledSpeaker.from_segments([]), false_alarms, 1
    )
    return {"signs_from": to_finite_or_none(upper_threshold), "no_signs_below": to_finite_or_none(lower_threshold)}


def _serialize_calibration(backend: TrainedBackend) -> Section:
    fitted = backend.metadata.calibration
    return {
        "slope": fitted.slope,
        "offset": fitted.offset,
        "segment_s": fitted.segment_s,
        "pooled": _serialize_distribution(fitted.pooled),
        "levels": [_serialize_condition(condition) for condition in fitted.levels],
        "baseline": _serialize_distribution(fitted.baseline),
        "speaker_variance": fitted.speaker_variance,
        "sure_speaker_variance": fitted.guaranteed_speaker_variance,
        "misses": fitted.misses,
        "min_speakers": calibration.MIN_SPEAKERS,
        "most_explained": calibration.MAX_EXPLAINED_VARIANCE_SHARE,
    }


def _serialize_condition(condition: ConditionCalibration) -> Section:
    return {
        "name": condition.name,
        "ranges": dict(condition.ranges),
        "negative": _serialize_distribution(condition.negative),
        "positive": _serialize_distribution(condition.positive),
    }


def _serialize_distribution(distribution: ScoreDistribution) -> Section:
    return {
        "mean": distribution.mean,
        "session_variance": distribution.session_variance,
        "segment_variance": distribution.segment_variance,
        "session_skewness": distribution.session_skewness,
        "segment_skewness": distribution.segment_skewness,
        "speakers": distribution.speaker_count,
    }


def _serialize_builtin(backend: OwnBaselineBackend) -> Section:
    return {
        "tempo": _serialize_marker_model(backend.tempo),
        "syllable_tempo": _serialize_marker_model(own_baseline.SYLLABLE_TEMPO),
        "pitch": _serialize_marker_model(backend.pitch),
        "misses": own_baseline.MISS_BUDGET,
        "response_spread": own_baseline.RESPONSE_SPREAD,
        "pitch_weight": own_baseline.PITCH_WEIGHT,
        "tempo_slack": own_baseline.TEMPO_SLACK,
        "matched_tempo_slack": own_baseline.MATCHED_TEMPO_SLACK,
        "raised_semitones": own_baseline.RAISED_SEMITONES,
        "measured_days": own_baseline.MEASURED_DAYS,
        "prior_days": marker_model.PRIOR_DAYS,
        "quiet_snr_db": marker_model.QUIET_SNR_DB,
        "dry_c50_db": marker_model.DRY_C50_DB,
        "wide_band_hz": WIDE_BAND_HZ,
        "narrow_band_hz": gates.NARROW_BAND_HZ,
        "band_share": gates.BAND_SHARE,
    }


def _serialize_marker_model(model: MarkerModel) -> Section:
    return {
        "column": model.column,
        "factor": model.factor,
        "small_change": model.small_change,
        "reach": model.winsorization_limit,
        "second_deviation": model.one_second_std,
        "day_deviation": model.between_day_std,
        "noise_deviation": model.noise_std,
        "room_deviation": model.reverberation_std,
    }
