from math import inf

import pytest
from scipy import stats

from sobervoice.detection.backends.student_t import compute_student_t_quantile


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 4, 5, 15, 30, 161, 5000, inf])
def test_quantile_matches_scipy(degrees_of_freedom):
    for budget in (0.49, 0.1, 0.05, 0.01, 0.001, 0.0001):
        expected = stats.t.ppf(1 - budget, degrees_of_freedom)
        assert compute_student_t_quantile(1 - budget, degrees_of_freedom) == pytest.approx(expected, rel=1e-8)


def test_three_speakers_and_a_budget_of_one_in_a_thousand():
    assert compute_student_t_quantile(0.999, 2) == pytest.approx(22.327, abs=0.001)
