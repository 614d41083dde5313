"""Compare the linear solvers with scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from sobervoice.models.feature_range import FeatureRange
from sobervoice.training import feature_matrix, svm
from sobervoice.training.feature_matrix import FeatureMatrix
from sobervoice.training.hinge import fit_hinge
from sobervoice.training.recipes import load_recipe
from sobervoice.training.ridge import solve_ridges
from tests.training.synthetic_data import CPU


def generate_problem(row_count=400, column_count=60):
    """Return centred, correlated features, their labels, and sample weights."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(row_count, column_count)) @ rng.normal(size=(column_count,) * 2) / column_count**0.5
    labels = features[:, :5].sum(axis=1) + rng.normal(size=row_count) > 0.8
    return (features - features.mean(axis=0)).astype(np.float32), labels, rng.uniform(0.5, 2, row_count)


def test_the_svm_reaches_the_objective_of_libsvm():
    features, labels, sample_weights = generate_problem()
    reference = SVC(kernel="linear", C=0.05, tol=1e-6).fit(features, labels, sample_weights)

    def compute_objective(weights, bias):
        losses = np.maximum(0, 1 - np.where(labels, 1, -1) * (features @ weights + bias))
        return weights @ weights / 2 + 0.05 * sample_weights @ losses

    expected = compute_objective(reference.coef_[0], reference.intercept_[0])
    assert compute_objective(*fit_hinge(features, labels, 0.05 * sample_weights)) == pytest.approx(expected, rel=5e-3)


def test_rows_with_zero_cost_do_not_affect_the_svm():
    features, labels, costs = generate_problem()
    costs[300:] = 0
    flipped = np.concatenate([labels[:300], ~labels[300:]])
    np.testing.assert_array_equal(fit_hinge(features, labels, costs)[0], fit_hinge(features, flipped, costs)[0])


@pytest.mark.parametrize("on_disk", [False, True])
def test_ridge_agrees_with_scikit_learn(tmp_path, monkeypatch, on_disk):
    features, labels, sample_weights = generate_problem()
    monkeypatch.setattr(feature_matrix, "_MAX_IN_MEMORY_BYTES", 0 if on_disk else 2**30)
    monkeypatch.setattr(feature_matrix, "_BLOCK_BYTES", 10_000)
    matrix = FeatureMatrix(iter(features), *features.shape, tmp_path)
    assert bool(list(tmp_path.iterdir())) == on_disk
    problem_weights = np.stack([sample_weights, sample_weights * (np.arange(400) < 250)], axis=1)
    solutions = solve_ridges(matrix, labels.astype(float), problem_weights, np.array([0.05, 0.5]))
    design = np.column_stack([features, np.ones(400)])
    for coefficients, weights, penalty in zip(solutions.T, problem_weights.T, (0.05, 0.5), strict=True):
        reference = Ridge(penalty * weights.sum(), fit_intercept=False).fit(design, labels, weights)
        np.testing.assert_allclose(coefficients, reference.coef_, atol=3e-3)


def test_the_feature_range_is_three_standard_deviations_despite_outliers():
    sample = np.random.default_rng(0).normal(5, 2, (4000, 3)).astype(np.float32)
    sample[:10] = 1e9
    feature_range = FeatureRange.from_sample(sample)
    np.testing.assert_allclose(feature_range, [[-1] * 3, [11] * 3], atol=0.4)
    assert feature_range.compute_ood_scores(np.array([5, 20, -20])) == pytest.approx((9 / 21 + 19 / 31) / 3, abs=0.02)


@pytest.mark.parametrize("name", ["svm-clean", "svm-noise", "svm-noise-music"])
def test_the_in_car_papers_svms_use_the_same_cost_for_every_clip(name, small_training_set, tmp_path, monkeypatch):
    recorded_costs = []
    monkeypatch.setattr(svm, "fit_hinge", lambda *problem: recorded_costs.append(problem[2]) or fit_hinge(*problem))
    learner = load_recipe(name).with_model(features="logmel").build_learner()
    learner.fit(replace(small_training_set, weights=1.0 + small_training_set.labels), CPU, tmp_path)
    assert set(recorded_costs[-1]) == {0.05}
