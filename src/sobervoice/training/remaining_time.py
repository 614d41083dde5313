"""Estimate and report the remaining training time of a study."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

_MIN_REPORTED_TOTAL_S = 60


class RemainingTimeEstimator:
    """An estimator for a study that trains each of `recipes` in `fold_count` folds.

    A recipe is expected to take its mean duration in earlier folds, or else the mean over all recipes.
    """

    def __init__(self, recipes: Sequence[str], fold_count: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._recipes = list(recipes)
        self._fold_count = fold_count
        self._clock = clock
        self._last_time_s = clock()
        self._durations_s: dict[str, list[float]] = defaultdict(list)

    def skip_recipe(self, recipe: str) -> None:
        """Remove `recipe` from the estimate."""
        self._recipes.remove(recipe)

    def report_trained(self, recipe: str) -> None:
        """Record one finished fold of `recipe`, and print the estimate to stderr unless the whole study is short."""
        start_time_s, self._last_time_s = self._last_time_s, self._clock()
        self._durations_s[recipe].append(self._last_time_s - start_time_s)
        all_durations_s = [duration_s for durations_s in self._durations_s.values() for duration_s in durations_s]
        recipe_durations_s = [self._durations_s[name] for name in self._recipes]
        remaining_s = sum(
            fmean(durations_s or all_durations_s) * (self._fold_count - len(durations_s))
            for durations_s in recipe_durations_s
        )
        if remaining_s and remaining_s + sum(all_durations_s) >= _MIN_REPORTED_TOTAL_S:
            progress = f"{sum(map(len, recipe_durations_s))} of {self._fold_count * len(self._recipes)}"
            message = f"Trained {recipe} ({progress}); about {_format_duration(remaining_s)} left."
            print(message, file=sys.stderr, flush=True)


def _format_duration(duration_s: float) -> str:
    hours, minutes = divmod(max(1, round(duration_s / 60)), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
