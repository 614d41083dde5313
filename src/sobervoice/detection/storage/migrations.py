"""Detectors and profiles of earlier formats, migrated in memory as they are opened."""

from statistics import NormalDist
from typing import Any

from sobervoice.detection.backends.calibration import MIN_SPEAKERS
from sobervoice.detection.gates import compute_bandwidth_limits
from sobervoice.detection.labels import LabelDefinition

Document = dict[str, Any]

# Format 1 stored neither durations nor reverberation, so these assume one sentence and a clean corpus.
_SEGMENT_S = 2.0
_WHOLE_CLIPS = {"margin_s": 0.4, "longest_s": 15.0, "whole_clips": True}
_CLEAN_CORPUS_LIMITS = {"c50_db": (11.0, None), "clipped_share": (None, 0.01)}
_PEAKS_OVER_MEAN_DB = 9.0  # Format 1 measured the background against the voice's loudest frames.


def migrate_detector_from_format_1(document: Document) -> Document:
    """Return `document` in format 2. The weights stay valid, since the front ends differ only in speech onsets."""
    rules, model = document["rules"], dict(document["model"])
    calibration, familiar = rules["calibration"], rules["familiar"]
    if "features" in model:
        model["features"] = {name: _migrate_feature_key(name, key) for name, key in model["features"].items()}
    is_segment_model = model.get("clipped") or model.get("hears_voice")
    limits = {
        "snr_db": (min(15.0, -familiar["max_background_db"] - _PEAKS_OVER_MEAN_DB), None),
        "rumble_db": (None, familiar["max_rumble_db"] + 3),
        "ood": (None, familiar["max_novelty"]),
        "raw": (familiar["min_raw"], familiar["max_raw"]),
        **_CLEAN_CORPUS_LIMITS,
    }
    if familiar["narrow_band"] != familiar["wide_band"]:
        limits["bandwidth_hz"] = compute_bandwidth_limits(*[4000.0 if familiar["narrow_band"] else 8000.0] * 2)
    speakers = max(MIN_SPEAKERS, len(rules["trained_on"]["speakers"]))
    negative, positive = calibration["negative"], calibration["positive"]
    pooled = {name: (negative[name] + positive[name]) / 2 for name in ("mean", "session_variance", "clip_variance")}
    level = {
        "name": "all",
        "ranges": {},
        "negative": _migrate_tail(negative, speakers),
        "positive": _migrate_tail(positive, speakers),
    }
    metadata = {
        "definition": LabelDefinition.of_state(rules["state"]),
        "cutting": {} if is_segment_model else _WHOLE_CLIPS,
        "limits": limits,
        "calibration": {
            **{name: calibration[name] for name in ("slope", "offset", "speaker_variance")},
            "segment_s": _SEGMENT_S,
            "pooled": _migrate_distribution(pooled),
            "levels": [level],
            "baseline": _migrate_distribution(calibration["baseline"]),
            "sure_speaker_variance": calibration["speaker_variance"] / 2,
            "false_alarms": negative["budget"],
            "misses": positive["budget"],
        },
        **{name: rules[name] for name in ("bac", "trained_on", "held_out_percent", "notes")},
    }
    unchanged = {name: document[name] for name in ("format", "kind", "files")}
    return unchanged | {
        "model": model,
        "versions": {"segmenter": 2, "analysis": 3, "front_end": 4},
        "metadata": metadata,
    }


def _migrate_feature_key(name: str, key: str) -> str:
    return {
        "light": key.replace("light-2/3/", "light-2/4/"),
        "encoder": key.removesuffix("/3") + "/4",
        "markers": "markers/573ee0e6/2/3",
    }.get(name, key)


def _migrate_distribution(distribution: Document) -> Document:
    unchanged = {name: distribution[name] for name in ("mean", "session_variance")}
    return unchanged | {"segment_variance": distribution["clip_variance"]}


def _migrate_tail(tail: Document, speakers: int) -> Document:
    """Convert the empirical quantiles in `tail` to the skewness that gives the same threshold."""
    z = NormalDist().inv_cdf(1 - tail["budget"])
    skewness = min(2.0, max(0.0, 6 * (max(tail["deviations"]) - z) / max(z * z - 1, 1)))
    return _migrate_distribution(tail) | {
        "session_skewness": skewness,
        "segment_skewness": skewness,
        "speakers": speakers,
    }


def migrate_profile_from_format_1(document: Document) -> Document:
    """Return `document` in format 2, as one sitting without voiceprints. Every stored value is kept."""
    segments = []
    for observation in document["observations"]:
        values = {"ood" if name == "novelty" else name: value for name, value in observation["values"].items()}
        if "narrow_band" in values:
            values["bandwidth_hz"] = 4000.0 if values["narrow_band"] else 8000.0
        segments.append({"values": values | {"speech_s": observation["speech_s"]}})
    created = document["created"]
    sitting = {
        "id": "1",
        "created": created,
        "day": created[:10],
        "scored_by": document["detector"],
        "segments": segments,
    }
    return {"format": document["format"], "created": created, "sittings": [sitting]}


def migrate_profile_from_format_2(document: Document) -> Document:
    """Return `document` in format 3, whose new fields are optional. Its sittings have no sentence templates."""
    return document
