"""The distance from a class's mean at which a threshold keeps an error budget."""

from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.student_t import compute_student_t_quantile

_NORMAL = NormalDist()


class VarianceComponents(NamedTuple):
    """The errors of a score within one class. Skewness is positive toward the threshold."""

    between_session_variance: Floats | float  # From the speaker, the day and the profile; shared by all readings.
    within_session_variance: Floats | float  # From the segments; it falls with more speech.
    between_session_skewness: float = 0.0
    within_session_skewness: Floats | float = 0.0
    speaker_count: float = np.inf  # The number of speakers from whom these were estimated.


def compute_threshold_offset(components: VarianceComponents, budget: float, comparison_count: float = 1.0) -> Floats:
    """Return the offset that the highest of `comparison_count` readings of a session exceeds with probability `budget`.

    It is Student's prediction bound for a new speaker, plus the Cornish-Fisher term for the skewness of `components`.
    """
    z = _NORMAL.inv_cdf(1 - budget)
    shift: Floats | float = 0.0
    within_std, within_skewness = np.sqrt(components.within_session_variance), components.within_session_skewness
    if comparison_count > 1:
        # Replace the maximum of the within-session errors by a normal error with the same median and budget quantile.
        median, quantile = (
            within_std * _correct_for_skewness(_NORMAL.inv_cdf(probability ** (1 / comparison_count)), within_skewness)
            for probability in (0.5, 1 - budget)
        )
        shift, within_std, within_skewness = median, (quantile - median) / z, 0.0
    variance = components.between_session_variance + within_std**2
    between_third_moment = components.between_session_skewness * components.between_session_variance**1.5
    skewness = (between_third_moment + within_skewness * within_std**3) / variance**1.5
    speaker_count = components.speaker_count
    prediction_bound = compute_student_t_quantile(1 - budget, speaker_count - 1) * sqrt(1 + 1 / speaker_count)
    offset: Floats = shift + np.sqrt(variance) * (_correct_for_skewness(z, skewness) + (prediction_bound - z))
    return offset


def _correct_for_skewness(z: float, skewness: Floats | float) -> Floats | float:
    return z + skewness * max(0.0, z * z - 1) / 6
