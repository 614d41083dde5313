"""Train a recipe into a calibrated detector, using training speakers only."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from sobervoice.audio.samples import Floats
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.data.bootstrap import compute_uar, divide_or_nan
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.cabin.conditions import CLEAN, parse_condition
from sobervoice.data.corpus.splits import Partition
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.detection.backends.calibration import MIN_SPEAKERS, Calibration
from sobervoice.detection.backends.trained import DetectorMetadata, Provenance, TrainedBackend
from sobervoice.detection.decision import compute_decision
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import PASSED, find_first_failed_gate
from sobervoice.detection.segment_table import SEGMENT_COLUMNS, SEGMENT_DTYPE, SegmentTable
from sobervoice.errors import CorpusError
from sobervoice.io.digests import hash_values
from sobervoice.parallel import ComputeConfig
from sobervoice.training.calibration.bac import fit_bac
from sobervoice.training.calibration.fitting import fit_calibration
from sobervoice.training.calibration.limits import fit_limits
from sobervoice.training.extract import compute_content_digest
from sobervoice.training.protocol import FitResult, TrainingSet
from sobervoice.training.recipes import Recipe
from sobervoice.training.sampling import build_training_set, list_training_conditions
from sobervoice.training.segments import fit_segmentation_config, segment_training_set

_RECOMMENDED_MIN_SPEAKERS = 15


def train_recipe(
    recipe: Recipe, corpus: Corpus, partition: Partition, cabin: Cabin, compute: ComputeConfig, scratch_directory: Path
) -> tuple[TrainedBackend, FitResult]:
    """Train `recipe` on `partition.train`, and return the calibrated backend and the learner's result.

    Args:
        recipe: The model and its training conditions.
        corpus: The source of `partition`; it supplies the name, label definition and notes.
        partition: The training utterances, and the group of each speaker.
        cabin: The source of added noise, and of the seed.
        compute: The processes, device and cache to use.
        scratch_directory: A directory that exists until the backend is saved or no longer used.
    """
    training_set, notes = build_training_set(recipe.training, partition, cabin)
    if recipe.training.conditions == "all" and cabin.unavailable_conditions:
        notes.append("The detector was trained without music; give --music for a detector that copes with the radio.")
    training_set, measurements = segment_training_set(training_set, recipe.uses_whole_clips, compute)
    fit_result = recipe.build_learner().fit(training_set, compute, scratch_directory)

    held_out = _tabulate_held_out_segments(training_set, measurements, fit_result)
    limits = fit_limits(measurements[measurements["speech_s"] > 0], held_out)
    accepted = held_out[find_first_failed_gate(_to_segment_table(held_out), limits) == PASSED]
    if accepted["positive"].nunique() < 2:
        raise CorpusError("One class has no speech among the held-out speakers; check it with `sobervoice inspect`.")
    with threadpool_limits(1):
        calibration = fit_calibration(accepted, recipe.thresholds)
    bac = None
    if "bac" in accepted or recipe.is_study_only:
        # A study of custom features must show what those alone achieve, so it gets no markers.
        bac = fit_bac(_to_segment_table(accepted), accepted, with_markers=not recipe.is_study_only)

    provenance = _build_provenance(recipe, corpus, partition, cabin, training_set)
    if excluded_count := len(partition.train) - provenance.utterances:
        notes.append(f"{excluded_count} of {len(partition.train)} utterances were left out of training.")
    metadata = DetectorMetadata(
        definition=corpus.definition,
        segmentation=fit_segmentation_config(measurements) if recipe.uses_whole_clips else SegmentationConfig(),
        limits=limits,
        calibration=calibration,
        bac=bac,
        trained_on=provenance,
        held_out_percent={},
        notes=(*corpus.notes, *notes, *_build_speaker_count_notes(calibration)),
    )
    rates = _compute_segment_rates(TrainedBackend(fit_result.model, metadata), accepted)
    return TrainedBackend(fit_result.model, metadata.model_copy(update={"held_out_percent": rates})), fit_result


def compute_rates_percent(positive: NDArray[np.bool_], scores: Floats, verdicts: NDArray[np.str_]) -> dict[str, float]:
    """Return the UAR of `scores` and the rates of `verdicts`, in percent, given the labels in `positive`."""

    def compute_rate(verdict: str, mask: NDArray[np.bool_]) -> float:
        return 100 * float(divide_or_nan(np.sum(verdicts[mask] == verdict), mask.sum()))

    return {
        "uar": float(compute_uar(positive, scores > 0)),
        "caught": compute_rate("signs", positive),
        "missed": compute_rate("no_signs", positive),
        "false_alarms": compute_rate("signs", ~positive),
        "undecided": compute_rate("cannot_tell", np.ones_like(positive)),
    }


def delete_checkpoints(checkpoints: Iterable[Path | None]) -> None:
    """Delete those of `checkpoints` that exist."""
    for path in filter(None, checkpoints):
        path.unlink(missing_ok=True)


def compute_speaker_digest(utterance: Utterance) -> str:
    """Return the digest under which a detector records that it was trained on the speaker of `utterance`."""
    return hash_values("speaker", utterance.speaker)[:16]


def compute_audio_digest(utterance: Utterance) -> str:
    """Return the digest under which a detector records that it was trained on the audio of `utterance`."""
    return hash_values(compute_content_digest(utterance.path), *utterance.selection_key)[:16]


def describe_clips(clips: Sequence[Clip]) -> pd.DataFrame:
    """Return a row for each of `clips`, with its condition and its utterance's metadata."""
    utterances = [clip.utterance for clip in clips]
    return pd.DataFrame(
        {
            "condition": [clip.condition for clip in clips],
            "utterance": [utterance.id for utterance in utterances],
            "speaker": [utterance.speaker for utterance in utterances],
            "session": [get_session_id(utterance) for utterance in utterances],
            "split": ["control" if utterance.split == "control" else "test" for utterance in utterances],
            "prompt": [utterance.prompt for utterance in utterances],
            "positive": [bool(utterance.positive) for utterance in utterances],
            "snr_db": [clip.mix.snr_db if clip.mix else np.nan for clip in clips],
            "bac_permille": np.array([utterance.bac_permille for utterance in utterances], float),
            "sex": [utterance.traits.get("sex") for utterance in utterances],
            "style": [utterance.traits.get("style") for utterance in utterances],
        }
    )


def get_session_id(utterance: Utterance) -> str:
    """Return the session of `utterance`, or else an id made of its speaker and class."""
    return utterance.session or f"{utterance.speaker}-{'positive' if utterance.positive else 'negative'}"


def _tabulate_held_out_segments(
    training_set: TrainingSet, measurements: pd.DataFrame, fit_result: FitResult
) -> pd.DataFrame:
    """Return each held-out segment's model outputs, measurements, and the columns that calibration needs."""
    indices = fit_result.held_out_indices
    clips = [training_set.clips[index] for index in indices]
    conditions = [parse_condition(clip.condition) for clip in clips]
    metadata = describe_clips(clips)[["speaker", "utterance", "condition", "positive", "bac_permille"]]
    metadata = metadata.assign(
        session=pd.Series([clip.utterance.session for clip in clips], dtype=object),
        sober=~metadata["positive"] & ~(metadata["bac_permille"] > 0),
        clean=metadata["condition"] == CLEAN,
        level=["room" if condition.room else condition.road or CLEAN for condition in conditions],
        weight=training_set.weights[indices],
    )
    outputs = pd.DataFrame(list(fit_result.outputs))
    return outputs.join(measurements.iloc[indices].reset_index(drop=True)).join(metadata)


def _to_segment_table(segments: pd.DataFrame) -> SegmentTable:
    return np.ascontiguousarray(segments.reindex(columns=list(SEGMENT_COLUMNS)), float).view(SEGMENT_DTYPE)[:, 0]


def _build_provenance(
    recipe: Recipe, corpus: Corpus, partition: Partition, cabin: Cabin, training_set: TrainingSet
) -> Provenance:
    conditions = list_training_conditions(recipe.training, cabin)
    utterances = {clip.utterance for clip in training_set.clips}
    cabin_digests = cabin.get_recording_digests(set(partition.groups.values())) if len(conditions) > 1 else ()
    return Provenance(
        corpus=corpus.name,
        recipe=recipe.name,
        seed=cabin.seed,
        conditions=tuple(conditions),
        utterances=len(utterances),
        positives=sum(bool(utterance.positive) for utterance in utterances),
        speakers=_sort_unique(map(compute_speaker_digest, partition.train)),
        audio=_sort_unique(map(compute_audio_digest, partition.train)),
        cabin_recordings=_sort_unique(cabin_digests),
    )


def _sort_unique(digests: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(digests)))


def _compute_segment_rates(backend: TrainedBackend, segments: pd.DataFrame) -> dict[str, float]:
    """Return the rates in percent when each of `segments` is a reading of its own, without a profile."""
    readings = _to_segment_table(segments)[:, None]
    false_alarms = backend.metadata.calibration.false_alarms
    decision = compute_decision(backend, readings, EnrolledSpeaker.from_segments([]), false_alarms)
    return compute_rates_percent(segments["positive"].to_numpy(), decision.score, decision.verdict)


def _build_speaker_count_notes(calibration: Calibration) -> list[str]:
    speaker_count = min(min(level.negative.speaker_count, level.positive.speaker_count) for level in calibration.levels)
    if speaker_count < MIN_SPEAKERS:
        return [
            f"Too few speakers: only {speaker_count} were held out in one class, and a budget needs {MIN_SPEAKERS}. "
            "Readings have a score, but a verdict whose budget cannot be kept is cannot_tell; train on more people."
        ]
    if speaker_count < _RECOMMENDED_MIN_SPEAKERS:
        return [
            f"Only {speaker_count} speakers were held out, so the thresholds are wide and many readings will be "
            "cannot_tell."
        ]
    return []
