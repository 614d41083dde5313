import numpy as np
from scipy.special import ndtri

from sobervoice.evaluation.report.score_quality import compute_calibration_curve, compute_det_curve

RNG = np.random.default_rng(0)
POSITIVE = RNG.random(40_000) < 0.2
LOG_LIKELIHOOD_RATIOS = RNG.normal(np.where(POSITIVE, 2, -2), 2)  # Calibrated, with d' = 2.


def test_gaussian_scores_give_a_straight_det_line():
    rates = np.array(compute_det_curve(POSITIVE, LOG_LIKELIHOOD_RATIOS))
    interior_mask = (rates > 0.02).all(axis=0)
    assert interior_mask.sum() > 50
    assert np.allclose(ndtri(rates[:, interior_mask]).sum(axis=0), -2, atol=0.1)


def test_true_likelihood_ratios_are_calibrated_at_any_prevalence_and_inflated_ones_are_not():
    assert np.allclose(*compute_calibration_curve(POSITIVE, LOG_LIKELIHOOD_RATIOS), atol=0.03)
    assert not np.allclose(*compute_calibration_curve(POSITIVE, 3 * LOG_LIKELIHOOD_RATIOS), atol=0.1)
