"""The decay of old evidence in a stream."""

from dataclasses import dataclass

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.detection.segment_table import SegmentTable

HALF_LIFE_S = 300.0
MAX_AGE_HALF_LIVES = 2.0  # The weight has fallen to 1/256 by then.
COMPARISONS_PER_HALF_LIFE = 3.0  # An upper bound on the independent readings among a stream's overlapping ones.


@dataclass(frozen=True)
class TimeDecay:
    """The time of a stream's reading, or of each reading, and the age at which a segment's weight is 0.5."""

    now_s: Floats | float
    half_life_s: float = HALF_LIFE_S

    @property
    def comparisons_per_hour(self) -> float:
        """The number of independent readings that share an hour's false-alarm budget."""
        return COMPARISONS_PER_HALF_LIFE * max(1.0, 3600 / self.half_life_s)


def compute_decay_weights(segments: SegmentTable, decay: TimeDecay | None) -> Floats:
    """Return each segment's weight in [0, 1], with the shape of `segments`; all 1 if `decay` is None.

    The weight is `0.5 ** (age_s / half_life_s) ** 3`, so recent speech counts as it does in a file. It is 0 for
    future segments and from `MAX_AGE_HALF_LIVES` on.
    """
    if decay is None:
        return np.ones(segments.shape)
    age = (np.expand_dims(decay.now_s, -1) - segments["time_s"]) / decay.half_life_s
    return np.where((age >= 0) & (age < MAX_AGE_HALF_LIVES), 0.5 ** np.abs(age) ** 3, 0.0)
