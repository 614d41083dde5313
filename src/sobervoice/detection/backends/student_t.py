"""The quantile of Student's t distribution, for the runtime, which has no SciPy."""

from functools import lru_cache
from math import cos, inf, pi, sin, sqrt, tan
from statistics import NormalDist

import numpy as np

_BISECTION_STEP_COUNT = 52


@lru_cache(maxsize=4096)
def compute_student_t_quantile(probability: float, degrees_of_freedom: float) -> float:
    """Return the exact quantile for `probability` in [0.5, 1) and a whole or infinite `degrees_of_freedom`."""
    if degrees_of_freedom == inf:
        return NormalDist().inv_cdf(probability)
    low, high = 0.0, pi / 2
    for _ in range(_BISECTION_STEP_COUNT):
        angle = (low + high) / 2
        if _compute_central_probability(angle, int(degrees_of_freedom)) < 2 * probability - 1:
            low = angle
        else:
            high = angle
    return sqrt(degrees_of_freedom) * tan(low)


def _compute_central_probability(angle: float, degrees_of_freedom: int) -> float:
    """Return P(|T| < sqrt(degrees_of_freedom) * tan(angle)), which is a finite series in cos(angle) ** 2."""
    if degrees_of_freedom == 1:
        return 2 / pi * angle
    is_odd = degrees_of_freedom % 2
    denominators = np.arange(2 + is_odd, degrees_of_freedom, 2)
    series = 1 + float(np.cumprod((denominators - 1) / denominators * cos(angle) ** 2).sum())
    return 2 / pi * (angle + sin(angle) * cos(angle) * series) if is_odd else sin(angle) * series
