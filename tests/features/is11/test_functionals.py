import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.features.is11.functionals import FUNCTIONALS, TIMING_FUNCTIONALS, compute_functionals, compute_timing


def compute_named_functionals(contour):
    return dict(zip(FUNCTIONALS, compute_functionals(np.array([contour], np.float32))[0], strict=True))


def assert_contains(actual, expected, **tolerance):
    assert {name: actual[name] for name in expected} == pytest.approx(expected, **tolerance)


@given(seed=st.integers(0, 2**16), frame_count=st.integers(30, 3000), scale=st.sampled_from([1e-6, 1.0, 1e7]))
def test_functionals_match_numpy_and_scipy(seed, frame_count, scale):
    autoregressive = scipy.signal.lfilter([1], [1, -0.8], np.random.default_rng(seed).gamma(2, size=frame_count)) - 8
    contour_values = (scale * autoregressive).astype(np.float32).astype(float)
    time_s, centred = np.arange(frame_count) / 100, contour_values - contour_values.mean()
    low, quartile_1, median, quartile_3, high = np.percentile(contour_values, [1, 25, 50, 75, 99])
    line, parabola = np.polyfit(time_s, contour_values, 1), np.polyfit(time_s, contour_values, 2)
    lags = np.correlate(centred, centred, "full")[frame_count - 1 :][:6] * [1.0001, 1, 1, 1, 1, 1]
    predictor = scipy.linalg.solve_toeplitz(lags[:5], lags[1:])
    peaks = scipy.signal.find_peaks(contour_values, prominence=0.1 * np.ptp(contour_values))[0]
    below = contour_values < contour_values.min() + 0.25 * np.ptp(contour_values)
    segments_s = np.diff([0, *np.flatnonzero(np.diff(below)) + 1, frame_count]) / 100
    actual = compute_named_functionals(contour_values)
    scale_dependent = {
        "quartile_1": quartile_1,
        "quartile_2": median,
        "quartile_3": quartile_3,
        "quartile_range_1_2": median - quartile_1,
        "quartile_range_2_3": quartile_3 - median,
        "quartile_range_1_3": quartile_3 - quartile_1,
        "percentile_1": low,
        "percentile_99": high,
        "percentile_range": high - low,
        "mean": contour_values.mean(),
        "std": contour_values.std(),
        "quadratic_mean": np.sqrt(np.mean(contour_values**2)),
        "peak_mean": contour_values[peaks].mean(),
        "peak_mean_above_mean": centred[peaks].mean(),
        "linear_slope": line[0],
        "quadratic_a": parabola[0],
        "quadratic_b": parabola[1],
        "lp_gain": np.sqrt((lags[0] - predictor @ lags[1:]) / frame_count),
    }
    assert_contains(actual, scale_dependent, rel=1e-4, abs=1e-5 * scale)
    errors = {
        "linear_error": np.mean((np.polyval(line, time_s) - contour_values) ** 2),
        "quadratic_error": np.mean((np.polyval(parabola, time_s) - contour_values) ** 2),
    }
    assert_contains(actual, errors, rel=1e-4, abs=0)
    scale_invariant = {
        "skewness": scipy.stats.skew(contour_values),
        "kurtosis": scipy.stats.kurtosis(contour_values, fisher=False),
        "centroid": np.average(np.linspace(0, 1, frame_count), weights=np.abs(contour_values)),
        "time_below_25": below.mean(),
        "time_above_90": np.mean(contour_values > contour_values.min() + 0.9 * np.ptp(contour_values)),
        "peak_distance_mean": np.diff(peaks).mean() / 100,
        "peak_distance_std": np.diff(peaks).std() / 100,
        **{f"lp_{order}": value for order, value in enumerate(predictor, 1)},
        **{f"segment_length_{name}": getattr(segments_s, name)() for name in ("mean", "max", "min", "std")},
    }
    assert_contains(actual, scale_invariant, abs=1e-4)


@pytest.mark.parametrize(
    ("contour", "fractions"),
    [
        (np.arange(5000), (1, 0, 0, 0)),
        (np.arange(-10, 11) ** 2, (0.5, 0.5, 1, 0)),
        (np.tile([0, 1, 2, 3, 0], 20), (0.6, 0.2, 0.4, 0.2)),
    ],
)
def test_time_fractions(contour, fractions):
    names = ("time_rising", "time_falling", "time_curving_left", "time_curving_right")
    assert_contains(compute_named_functionals(contour), dict(zip(names, fractions, strict=True)), abs=0.02)


def test_noise_on_a_plateau_creates_no_events():
    steps = np.repeat([0, 1, 0, 1, 0], 40)
    rippled = steps + np.random.default_rng(0).normal(0, 1e-5, len(steps))
    event_names = [name for name in FUNCTIONALS if name.startswith(("time", "segment", "peak_mean"))]
    assert_contains(
        compute_named_functionals(rippled),
        {name: compute_named_functionals(steps)[name] for name in event_names},
        abs=1e-4,
    )


def test_a_flat_contour_has_neutral_functionals():
    actual = compute_named_functionals(np.full(70, 3.0))
    assert_contains(actual, {"mean": 3, "std": 0, "skewness": 0, "centroid": 0.5, "segment_length_max": 0.7})


@pytest.mark.parametrize("frame_count", range(8))
def test_the_shortest_contours_are_finite(frame_count):
    assert np.isfinite(list(compute_named_functionals(np.arange(frame_count) % 2).values())).all()


def test_timing_functionals_summarize_voiced_runs():
    voiced = np.repeat([True, False, True, False], [10, 20, 30, 40])
    assert len(TIMING_FUNCTIONALS) == 6
    assert compute_timing(voiced) == pytest.approx([0.4, 0.2, 0.3, 0.1, 0.1, 1.0])
    assert compute_timing(np.zeros(50, bool)) == pytest.approx([0, 0, 0, 0, 0, 0.5])
