"""A linear SVM with hinge loss, solved by dual coordinate descent with shrinking (Hsieh et al., ICML 2008).

Unlike liblinear, which copies the features to a sparse float64 form, it reads a float32 memory map in place.
"""

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats, Samples
from sobervoice.io.jit import compile_kernel

_TOLERANCE = 0.01  # On the range of the projected gradient, in units of the margin.
_MAX_PASSES = 1000


def fit_hinge(features: Samples, labels: NDArray[np.bool_], costs: Floats) -> tuple[Samples, float]:
    """Minimize `(|w|^2 + b^2) / 2 + sum(costs * hinge_losses)`, and return the weights w and the bias b.

    Args:
        features: Of shape (row_count, feature_count). Centred features need a tenth of the passes, and make the
            penalty on b negligible.
        labels: Of shape (row_count,).
        costs: Each row's C. A row with a cost of 0 is excluded.
    """
    weights = np.zeros(features.shape[1], np.float32)
    signs = np.where(labels, 1.0, -1.0)
    return weights, float(_run_coordinate_descent(np.asarray(features), signs, costs.astype(np.float64), weights))


@compile_kernel(fastmath=True)
def _compute_dot_product(left: Samples, right: Samples) -> np.float32:
    total = np.float32(0)
    for column in range(len(left)):
        total += left[column] * right[column]
    return total


@compile_kernel()
def _run_coordinate_descent(features: Samples, signs: Floats, costs: Floats, weights: Samples) -> float:
    """Update `weights` in place, and return the bias."""
    order = np.flatnonzero(costs)
    duals, curvatures = np.zeros(len(costs)), np.ones(len(costs))
    for row in order:
        curvatures[row] += _compute_dot_product(features[row], features[row])
    bias, active_count, rng_state = 0.0, len(order), 1
    upper_bound, lower_bound = np.inf, -np.inf
    for _ in range(_MAX_PASSES):
        max_gradient = min_gradient = 0.0
        index = 0
        while index < active_count:
            # Shuffle with a local MINSTD generator, which leaves the global random state unchanged.
            rng_state = rng_state * 48271 % 2147483647
            swap_index = index + rng_state % (active_count - index)
            order[index], order[swap_index] = order[swap_index], order[index]
            row = order[index]
            vector = features[row]
            gradient = signs[row] * (_compute_dot_product(vector, weights) + bias) - 1
            if (duals[row] == 0 and gradient > upper_bound) or (duals[row] == costs[row] and gradient < lower_bound):
                # Shrinking: this dual is likely to stay at its bound, so remove the row from the active set.
                active_count -= 1
                order[index], order[active_count] = order[active_count], order[index]
                continue
            index += 1
            dual = min(max(duals[row] - gradient / curvatures[row], 0.0), costs[row])
            if dual != duals[row]:
                max_gradient, min_gradient = max(max_gradient, gradient), min(min_gradient, gradient)
                step = np.float32((dual - duals[row]) * signs[row])
                duals[row] = dual
                bias += float(step)
                for column in range(len(weights)):
                    weights[column] += step * vector[column]
        if max_gradient - min_gradient > _TOLERANCE:
            upper_bound = max_gradient if max_gradient > 0 else np.inf
            lower_bound = min_gradient if min_gradient < 0 else -np.inf
        elif active_count < len(order):  # The active set has converged; verify that on all rows.
            active_count, upper_bound, lower_bound = len(order), np.inf, -np.inf
        else:
            break
    return bias
