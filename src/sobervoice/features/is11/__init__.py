"""Extract the 4,368 features of the INTERSPEECH 2011 Speaker State Challenge: functionals of 59 contours and deltas."""

from sobervoice.features.is11.feature_set import FEATURE_NAMES, Is11, compute_is11_from_blocks, is11
from sobervoice.features.is11.frame_values import CONTOUR_NAMES, contours

__all__ = ["CONTOUR_NAMES", "FEATURE_NAMES", "Is11", "compute_is11_from_blocks", "contours", "is11"]
