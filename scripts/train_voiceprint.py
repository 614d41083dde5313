"""Fit the speaker embedding's projection and reliability, and choose its thresholds on the training speakers.

Usage: python -m scripts.train_voiceprint DATA
"""

import argparse
from collections.abc import Iterator
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from scripts import open_data
from scripts.prosody_change import ProsodyChange
from scripts.speaker_augmentation import Augmenter, SpeakerClip, load_speaker_clips, perturb_speed, split_randomly
from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.detection.selection import MIN_TARGET_SPEECH_S
from sobervoice.detection.verification import is_nontarget_speaker
from sobervoice.features import voiceprint
from sobervoice.features.voiceprint_graph import QUALITY_MEASURE_COUNT, RELIABILITY_RANGE, build_statistics_graph
from sobervoice.io.onnx_session import create_session

AUGMENTED, SHARED_CHANNEL = "augmented", "one room and microphone"
SPEED_FACTORS = (1, 1, 1, 1, 0.86, 0.93, 0.93, 1.075, 1.075, 1.16)  # One augmented copy of each clip per factor.
CONDITIONS = ("slowed and raised", "office", "depot", "another day", "city+music10", "highway")
TEST_CLIP_INDICES = range(5, 15)  # The other ten clips of a session are enrolled.
CLIPS_PER_READING = 5
SHRINKAGE = 0.15  # Regularizes the within-speaker correlation matrix.
AVERAGED_VARIANCE_FRACTION = 0.5  # The fraction of within-session variance that averaging a reading's segments removes.
UNSEEN_SPEAKER_WEIGHT = 0.3  # Unseen speakers also differ in directions in which the training speakers do not.
NOISE_DIRECTION_COUNT = 4
RIDGE_PENALTY = 4.0
# False accept budgets, averaged over the conditions: by seconds of speech, and by readings.
MAX_SEGMENT_FALSE_ACCEPT_RATE, MAX_READING_FALSE_ACCEPT_RATE = 0.15, 0.02
EIGENVALUE_EXPONENT = 0.3  # Keeps the few directions of vocal tract length and sex from dominating every cosine.


def generate_versions(clip: SpeakerClip, augmenter: Augmenter) -> Iterator[tuple[str, float, Samples]]:
    """Yield the condition, speed factor and samples of each version of `clip`.

    Randomly augmented versions are for fitting, and named conditions for cross-validation.
    """
    rng = augmenter.rng
    changed = ProsodyChange(rng.uniform(0.75, 1.15), rng.uniform(-2, 5)).apply(clip.samples)
    for speed_factor in SPEED_FACTORS:
        source = changed if rng.random() < 0.4 else clip.samples
        yield AUGMENTED, speed_factor, augmenter.apply_random_condition(perturb_speed(source, speed_factor))
    for name in ("clean", SHARED_CHANNEL, *CONDITIONS * (clip.index in TEST_CLIP_INDICES)):
        yield name, 1, augmenter.apply_condition(name, clip)


def extract_statistics(data_directory: Path) -> pd.DataFrame:
    """Return a table with one row of pooled statistics per segment of each version of each training clip."""
    graph = create_session(build_statistics_graph().SerializeToString(), "the voiceprint")
    augmenter = Augmenter(data_directory, held_out=False)
    return pd.DataFrame(
        {"speaker": clip.speaker, "session": clip.session, "sex": clip.sex, "take": clip.index}
        | {"condition": condition, "factor": speed_factor, "seconds": len(segment) / RATE_HZ}
        | {"statistics": graph.run(None, {"waveform": segment[None]})[0]}
        for clip in load_speaker_clips(data_directory, open_data.list_training_speech_rows(data_directory))
        for condition, speed_factor, samples in generate_versions(clip, augmenter)
        for segment in split_randomly(samples, augmenter.rng)
    )


def fit_projection(table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return the centre and the projection matrix for the statistics in `table`.

    The steps are within-class covariance normalization, linear discriminant analysis and nuisance attribute projection.
    """
    condition_rows, table = table[table["condition"] != AUGMENTED], table[table["condition"].isin([AUGMENTED, "clean"])]
    values, is_clean = pd.DataFrame(get_pooled_statistics(table), table.index), table["condition"] == "clean"
    speaker_groups = values.groupby([table["speaker"], table["factor"]])
    residuals = values - speaker_groups.transform("mean")
    scale, centre = residuals.std().to_numpy(), values.mean().to_numpy()
    scale = np.maximum(scale, np.median(scale) / 20)  # A constant dimension would only amplify rounding errors.

    def compute_covariance(rows: pd.DataFrame) -> Floats:
        return np.cov(rows / scale, rowvar=False, aweights=table["seconds"][rows.index] ** 2)

    within = compute_covariance(residuals)
    within_session = compute_covariance(values[is_clean] - values[is_clean].groupby(table["session"]).transform("mean"))
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(variances + SHRINKAGE)
    session_fractions, axes = np.linalg.eigh(whitening.T @ within_session @ whitening)
    whitening = whitening @ axes / np.sqrt(1 - AVERAGED_VARIANCE_FRACTION * np.minimum(session_fractions, 1))
    between = np.cov(speaker_groups.mean() / scale, rowvar=False) + UNSEEN_SPEAKER_WEIGHT * within
    ratios, axes = np.linalg.eigh(whitening.T @ between @ whitening)
    matrix = (
        whitening @ (axes * (1 + ratios) ** -EIGENVALUE_EXPONENT)[:, 1 - voiceprint.EMBEDDING_SIZE :] / scale[:, None]
    )
    return centre, matrix @ fit_nuisance_projection(
        normalize_rows((get_pooled_statistics(condition_rows) - centre) @ matrix),
        condition_rows["condition"].to_numpy(),
    )


def fit_nuisance_projection(directions: Floats, conditions: np.ndarray) -> Floats:
    """Return the projection that removes the mean of `directions` in each of `conditions`, and the noise subspace."""
    means = [directions[conditions == name].mean(axis=0) for name in np.unique(conditions)]
    noise_directions = np.linalg.svd(directions[conditions == "highway"], full_matrices=False)[2][
        :NOISE_DIRECTION_COUNT
    ]
    basis = np.linalg.qr(np.vstack([noise_directions, means]).T)[0]
    return np.eye(len(basis)) - basis @ basis.T


def get_pooled_statistics(table: pd.DataFrame) -> Floats:
    """Return the statistics of each row of `table`, without the trailing quality measures."""
    return np.stack(table["statistics"])[:, :-QUALITY_MEASURE_COUNT]


def normalize_rows(vectors: Floats) -> Floats:
    """Return `vectors` scaled to unit length."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def assign_folds(table: pd.DataFrame) -> pd.Series:
    """Return each row's fold of three. Folds are speaker-disjoint, and stratified by corpus and sex."""
    return table.groupby([has_sessions(table), "sex", "speaker"]).ngroup() % 3


def has_sessions(table: pd.DataFrame) -> pd.Series:
    """Return whether each row of `table` comes from the corpus that has several sessions per speaker."""
    return table["session"] != table["speaker"]


def cross_validate(table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return the reliability weights, and each row's embedding from a projection fitted without its speaker."""
    directions, cosines = np.zeros((len(table), voiceprint.EMBEDDING_SIZE - 1)), np.zeros(len(table))
    for _, test_rows in table.groupby(assign_folds(table)):
        centre, matrix = fit_projection(table.drop(test_rows.index))
        directions[test_rows.index] = normalize_rows((get_pooled_statistics(test_rows) - centre) @ matrix)
    for _, speaker_rows in table.groupby("speaker"):
        clip_ids, is_clean = (
            speaker_rows.groupby(["session", "take"]).ngroup().to_numpy(),
            speaker_rows["condition"] == "clean",
        )
        other_clips = (clip_ids[:, None] != clip_ids[is_clean]) @ directions[speaker_rows.index[is_clean]]
        cosines[speaker_rows.index] = (directions[speaker_rows.index] * normalize_rows(other_clips)).sum(axis=1)
    reliability = np.zeros((len(table), 1))
    for _, test_rows in table.groupby(assign_folds(table)):
        weights = fit_reliability_weights(table.drop(test_rows.index), cosines)
        reliability[test_rows.index, 0] = np.clip(np.stack(test_rows["statistics"]) @ weights, *RELIABILITY_RANGE)
    return fit_reliability_weights(table, cosines), np.hstack([directions * reliability, np.sqrt(1 - reliability**2)])


def fit_reliability_weights(table: pd.DataFrame, cosines: Floats) -> Floats:
    """Return the ridge regression from statistics to `cosines`. The quality measures are not penalized."""
    table = table[table["condition"].isin([AUGMENTED, "clean"]) & (table["factor"] == 1)]
    values = np.stack(table["statistics"]).astype(np.float64)
    penalty = np.pad(RIDGE_PENALTY * len(table) * get_pooled_statistics(table).var(axis=0), (0, QUALITY_MEASURE_COUNT))
    return np.linalg.solve(values.T @ values + np.diag(penalty), values.T @ cosines[table.index])


def score_trials(table: pd.DataFrame, embeddings: Floats) -> tuple[pd.DataFrame, Floats, Floats]:
    """Score each session's enrolment against the readings of all speakers of the same corpus, sex and fold.

    Return a table with one row per reading, and the similarities and durations of its segments as zero-padded arrays of
    shape (reading_count, max_segment_count).
    """
    trial_tables = []
    for _, cohort in table[table["condition"] != AUGMENTED].groupby([assign_folds(table), has_sessions(table), "sex"]):
        for session, session_rows in cohort[~cohort["take"].isin(TEST_CLIP_INDICES)].groupby("session"):
            for condition, test_rows in cohort[cohort["take"].isin(TEST_CLIP_INDICES)].groupby("condition"):
                enrolled = session_rows[
                    session_rows["condition"] == (SHARED_CHANNEL if condition == SHARED_CHANNEL else "clean")
                ]
                scores = voiceprint.compute_similarity(
                    embeddings[test_rows.index], embeddings[enrolled.index], enrolled["seconds"]
                )
                trial_tables.append(
                    test_rows.assign(
                        score=scores, profile=session, owner=test_rows["speaker"] == session_rows["speaker"].iloc[0]
                    )
                )
    scored = pd.concat(trial_tables, ignore_index=True)
    is_cross_session = scored["owner"] & (scored["session"] != scored["profile"])
    scored.loc[is_cross_session & (scored["condition"] == "clean"), "condition"] = "another chapter"
    scored = scored[~is_cross_session | (scored["condition"] == "another chapter")].assign(
        reading=scored["take"] // CLIPS_PER_READING
    )
    keys = ["owner", "condition", "profile", "session", "reading"]
    wide = scored.set_index([*keys, scored.groupby(keys).cumcount()])[["score", "seconds"]].unstack(fill_value=0)
    wide = wide[wide["seconds"].sum(axis=1) >= 2 * MIN_TARGET_SPEECH_S]
    return wide.index.to_frame(index=False), wide["score"].to_numpy(), wide["seconds"].to_numpy()


def choose_thresholds(readings: pd.DataFrame, scores: Floats, durations_s: Floats) -> None:
    """Print the thresholds with the lowest false reject rate within the false accept budgets, and their error rates."""
    is_target = readings["owner"].to_numpy()

    def compute_error_rates(rejected: np.ndarray) -> pd.DataFrame:
        return (
            pd.Series(np.where(is_target, rejected, 1 - rejected))
            .groupby([readings["condition"], is_target])
            .mean()
            .unstack()
        )

    def evaluate_segment_threshold(threshold: float) -> pd.DataFrame:
        return compute_error_rates((durations_s * (scores < threshold)).sum(axis=1) / durations_s.sum(axis=1))

    def evaluate_reading_thresholds(thresholds: tuple[float, float]) -> pd.DataFrame:
        has_too_little_speech = (durations_s * (scores >= segment_threshold)).sum(axis=1) < MIN_TARGET_SPEECH_S
        return compute_error_rates(
            has_too_little_speech
            | is_nontarget_speaker(scores - segment_threshold, durations_s, *np.subtract(thresholds, segment_threshold))
        )

    grid = (np.arange(20, 80, 2) / 100).tolist()
    segment_threshold = min(
        candidate
        for candidate in grid
        if evaluate_segment_threshold(candidate)[False].mean() <= MAX_SEGMENT_FALSE_ACCEPT_RATE
    )
    pairs = combinations_with_replacement([candidate for candidate in grid if candidate > segment_threshold], 2)
    allowed = (
        candidate
        for candidate in pairs
        if evaluate_reading_thresholds(candidate)[False].mean() <= MAX_READING_FALSE_ACCEPT_RATE
    )
    reading_thresholds = min(allowed, key=lambda candidate: evaluate_reading_thresholds(candidate)[True].mean())
    print("Thresholds for a segment, a reading and a mixed reading:", segment_threshold, *reading_thresholds)
    rates = pd.concat(
        {
            "seconds": evaluate_segment_threshold(segment_threshold),
            "readings": evaluate_reading_thresholds(reading_thresholds),
        },
        axis=1,
    )
    print((100 * rates).round(1).rename(columns={True: "owner refused", False: "other accepted"}).to_string())


def main() -> None:
    """Fit and save the shipped weights, and print the thresholds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--statistics", type=Path, help="a Parquet file that caches the measurements between runs")
    arguments = parser.parse_args()
    cache_path = arguments.statistics
    table = pd.read_parquet(cache_path) if cache_path and cache_path.exists() else extract_statistics(arguments.data)
    if cache_path:
        table.to_parquet(cache_path)
    reliability, embeddings = cross_validate(table)
    centre, matrix = fit_projection(table)
    head = {"centre": centre, "projection": matrix, "reliability": reliability}
    save_file({name: np.ascontiguousarray(values, np.float32) for name, values in head.items()}, voiceprint.HEAD_PATH)
    choose_thresholds(*score_trials(table, embeddings))


if __name__ == "__main__":
    main()
