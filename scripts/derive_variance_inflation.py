"""Simulate the variance inflation that keeps the error budgets, and compare it with `compute_variance_inflation`.

Run it as `python -m scripts.derive_variance_inflation [--trials N]`.

Each trial draws the scores of one class for a few held-out speakers, fits their distribution as training does, and
sets the threshold. The required factor is the smallest multiplier of the between-session variance at which new
speakers cross that threshold within the budget, on average over the trials. The other corrections stay in place.
"""

import argparse
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import brentq

from sobervoice.detection.backends.thresholds import VarianceComponents, compute_threshold_offset
from sobervoice.training.calibration.distribution import (
    compute_session_statistics,
    compute_variance_inflation,
    estimate_skewness_bound,
    subtract_sampling_variance,
)

SPEAKER_COUNTS = (3, 4, 6, 10, 15, 40, 100)
BUDGETS = (0.05, 0.10)  # The default false-alarm and miss budgets.
READING_SEGMENT_COUNTS = (1, 10)
HELD_OUT_SEGMENT_COUNT = 10  # For each speaker, in one session.
SPEAKER_STD, DAY_STD, SEGMENT_STD = 0.6, 0.3, 0.75
POPULATION_SIZE = 400_000


def draw_scores(rng: np.random.Generator, speaker_count: int, segment_count: int, *, skewed: bool) -> np.ndarray:
    """Return zero-mean scores of shape (speaker_count, segment_count), with exponential errors if `skewed`."""

    def draw_errors(*shape: int) -> np.ndarray:
        return rng.exponential(size=shape) - 1 if skewed else rng.normal(size=shape)

    session_errors = SPEAKER_STD * draw_errors(speaker_count, 1) + DAY_STD * draw_errors(speaker_count, 1)
    return session_errors + SEGMENT_STD * draw_errors(speaker_count, segment_count)


def estimate_parameters(scores: np.ndarray) -> tuple[float, ...]:
    """Return the mean, both variances and both skewnesses of `scores`, with the between-session variance uninflated."""
    speaker_count, segment_count = scores.shape
    session_ids = np.repeat(np.arange(speaker_count), segment_count)
    sessions = compute_session_statistics(scores.ravel(), np.ones(scores.size), session_ids)
    return (
        sessions.means.mean(),
        subtract_sampling_variance(sessions, speaker_count),
        sessions.within_variance * compute_variance_inflation(scores.size),
        estimate_skewness_bound(sessions.means, speaker_count, 1),
        estimate_skewness_bound(sessions.residuals, scores.size, 1),
    )


def find_required_inflation(
    speaker_count: int, trial_count: int, *, skewed: bool, budgets: Sequence[float] = BUDGETS
) -> float:
    """Return the smallest factor that keeps each of `budgets` for each reading length, over `trial_count` trials."""
    rng = np.random.default_rng([speaker_count, skewed])
    trials = [draw_scores(rng, speaker_count, HELD_OUT_SEGMENT_COUNT, skewed=skewed) for _ in range(trial_count)]
    parameters = np.array(list(map(estimate_parameters, trials)))
    means, between_variances, within_variances, between_skewnesses, within_skewnesses = parameters.T
    populations = {
        segment_count: np.sort(draw_scores(rng, POPULATION_SIZE, segment_count, skewed=skewed).mean(axis=1))
        for segment_count in READING_SEGMENT_COUNTS
    }

    def compute_excess_error_rate(factor: float, budget: float, segment_count: int) -> float:
        components = VarianceComponents(
            between_session_variance=factor * between_variances,
            within_session_variance=within_variances / segment_count,
            between_session_skewness=between_skewnesses,
            within_session_skewness=within_skewnesses / np.sqrt(segment_count),
            speaker_count=speaker_count,
        )
        thresholds = means + compute_threshold_offset(components, budget)
        return 1 - np.searchsorted(populations[segment_count], thresholds).mean() / POPULATION_SIZE - budget

    def solve_factor(case: tuple[float, int]) -> float:
        return 0.0 if compute_excess_error_rate(0, *case) <= 0 else brentq(compute_excess_error_rate, 0, 100, case)

    return max(map(solve_factor, product(budgets, READING_SEGMENT_COUNTS)))


def main() -> None:
    """Print the required and the applied factor for each number of speakers, as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="simulated corpora for each row")
    trial_count = parser.parse_args().trials
    print("| Held-out speakers | Required, normal | Required, skewed | Required, skewed, 1 % budget | Applied |")
    print("|---|---|---|---|---|")
    for speaker_count in SPEAKER_COUNTS:
        factors = (
            find_required_inflation(speaker_count, trial_count, skewed=False),
            find_required_inflation(speaker_count, trial_count, skewed=True),
            find_required_inflation(speaker_count, trial_count, skewed=True, budgets=[0.01]),
            compute_variance_inflation(speaker_count),
        )
        print(f"| {speaker_count} | {' | '.join(f'{factor:.2f}' for factor in factors)} |")


if __name__ == "__main__":
    main()
