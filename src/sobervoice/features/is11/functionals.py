"""Compute functionals: a fixed number of statistics of a contour of any length. Times are in seconds."""

import numpy as np

from sobervoice.audio.samples import Floats, Samples
from sobervoice.features.is11.framing import STEP_S
from sobervoice.features.is11.kernel import Indices, Mask, kernel

_LPC_ORDER = 5
_LENGTH_STATISTICS = ("mean", "max", "min", "std")

COMMON_FUNCTIONALS = (
    *("quartile_1", "quartile_2", "quartile_3", "quartile_range_1_2", "quartile_range_2_3"),
    *("quartile_range_1_3", "percentile_1", "percentile_99", "percentile_range"),
    *("mean", "std", "skewness", "kurtosis"),
    *("peak_distance_mean", "peak_distance_std", "peak_mean", "peak_mean_above_mean"),
    *("linear_slope", "linear_error", "quadratic_a", "quadratic_b", "quadratic_error", "centroid"),
    *("time_below_25", "time_above_90", "time_rising", "time_falling"),
    *("lp_gain", *(f"lp_{order}" for order in range(1, _LPC_ORDER + 1))),
)
SEGMENT_FUNCTIONALS = tuple(f"segment_length_{name}" for name in _LENGTH_STATISTICS)
VOICE_FUNCTIONALS = ("quadratic_mean", "time_curving_left", "time_curving_right")
TIMING_FUNCTIONALS = ("voiced_share", *(f"voiced_length_{name}" for name in _LENGTH_STATISTICS), "duration")
FUNCTIONALS = (*COMMON_FUNCTIONALS, *SEGMENT_FUNCTIONALS, *VOICE_FUNCTIONALS)

# The first output column of each group of functionals.
_MEAN, _PEAKS, _FITS, _CENTROID, _TIME_FRACTIONS, _PREDICTION, _SEGMENTS, _QUADRATIC_MEAN = map(
    FUNCTIONALS.index,
    (
        *("mean", "peak_distance_mean", "linear_slope", "centroid", "time_below_25", "lp_gain"),
        *("segment_length_mean", "quadratic_mean"),
    ),
)

_SEGMENT_LEVEL = 0.25  # A fraction of the contour's range.
# With these margins, inaudible changes neither create nor remove events.
_PEAK_PROMINENCE = 0.1  # A fraction of the range.
_MIN_CHANGE = 0.05  # A fraction of the mean absolute difference between frames.
_FLAT_TOLERANCE = 1e-6  # A smaller relative range is float32 rounding in a flat contour.
_WHITE_NOISE = 1e-4  # Regularizes linear prediction, which is ill-conditioned on smooth contours.


def compute_functionals(rows: Samples) -> Floats:
    """Return the functionals of `rows (contours, frames)`, of shape `(contours, functionals)`; 0 without frames."""
    out = np.zeros((len(rows), len(FUNCTIONALS)))
    if frame_count := rows.shape[1]:
        scratch = (
            np.zeros(frame_count + _LPC_ORDER, np.float32),
            np.empty(frame_count + 2, np.int64),
            np.empty(_LPC_ORDER + 1),
        )
        _fill_functionals(np.ascontiguousarray(rows), np.sort(rows), *scratch, out)
    return out


def compute_timing(voiced: Mask) -> Floats:
    """Return the values of `TIMING_FUNCTIONALS` for the frame mask `voiced`."""
    padded = np.concatenate(([False], voiced, [False]))
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    lengths = edges[1::2] - edges[::2]
    length_statistics = _summarize_intervals(np.concatenate(([0], lengths.cumsum())), len(lengths))
    return np.array([lengths.sum() / len(voiced), *length_statistics, len(voiced) * STEP_S])


@kernel
def _fill_functionals(
    rows: Samples, sorted_values: Samples, normalized: Samples, events: Indices, lpc_buffer: Floats, out: Floats
) -> None:
    frame_count = rows.shape[1]
    for row in range(len(rows)):
        values, result = rows[row], out[row]
        _fill_percentiles(sorted_values[row], result)
        low, high = np.float64(sorted_values[row, 0]), np.float64(sorted_values[row, frame_count - 1])
        mean = 0.0
        for i in range(frame_count):
            mean += values[i]
        mean /= frame_count
        result[_MEAN] = result[_PEAKS + 2] = mean
        result[_CENTROID] = 0.5
        value_range = high - low
        if value_range > _FLAT_TOLERANCE * max(high, -low) + 1e-30:
            # Centred and scaled to a range of 1, so that neither large nor small values lose precision.
            for i in range(frame_count):
                normalized[i] = (values[i] - mean) / value_range
            minimum = (low - mean) / value_range
            _fill_moments_and_fits(normalized, frame_count, mean, value_range, result)
            _fill_time_fractions(normalized, frame_count, minimum, result)
            _fill_linear_prediction(normalized, frame_count, value_range, lpc_buffer, result)
            _fill_peak_statistics(normalized, frame_count, value_range, events, result)
            crossing_count = _find_crossings(normalized, frame_count, minimum + _SEGMENT_LEVEL, events)
        else:
            crossing_count = 0
        events[0], events[crossing_count + 1] = 0, frame_count
        lengths = _summarize_intervals(events, crossing_count + 1)
        for i in range(len(lengths)):
            result[_SEGMENTS + i] = lengths[i]
        result[_QUADRATIC_MEAN] = np.sqrt(mean * mean + result[_MEAN + 1] * result[_MEAN + 1])


@kernel
def _fill_percentiles(sorted_values: Samples, out: Floats) -> None:
    last = len(sorted_values) - 1
    for column, quantile in ((0, 0.25), (1, 0.5), (2, 0.75), (6, 0.01), (7, 0.99)):
        lower_index = int(quantile * last)
        fraction = quantile * last - lower_index
        out[column] = sorted_values[lower_index] + fraction * (
            sorted_values[min(lower_index + 1, last)] - sorted_values[lower_index]
        )
    out[3], out[4], out[5], out[8] = out[1] - out[0], out[2] - out[1], out[2] - out[0], out[7] - out[6]


@kernel
def _fill_moments_and_fits(normalized: Samples, frame_count: int, mean: float, value_range: float, out: Floats) -> None:
    middle, offset = (frame_count - 1) / 2, mean / value_range
    moment2 = moment3 = moment4 = time_moment = time_squared_moment = mass = mass_time_moment = 0.0
    for i in range(frame_count):
        value, time = np.float64(normalized[i]), i - middle
        square = value * value
        moment2 += square
        moment3 += square * value
        moment4 += square * square
        time_moment += value * time
        time_squared_moment += value * time * time
        mass += abs(value + offset)
        mass_time_moment += abs(value + offset) * time
    count = float(frame_count)
    variance = moment2 / count
    out[_MEAN + 1] = np.sqrt(variance) * value_range
    out[_MEAN + 2] = moment3 / count / (variance * np.sqrt(variance))
    out[_MEAN + 3] = moment4 / count / (variance * variance)
    out[_CENTROID] = 0.5 + mass_time_moment / mass / (count - 1)

    # Centred time and its centred square are orthogonal, so each coefficient is fitted separately.
    time_norm = count * (count * count - 1) / 12
    slope = time_moment / time_norm
    curvature = time_squared_moment / (time_norm * (count * count - 4) / 15) if frame_count > 2 else 0.0
    linear_error = max(moment2 - slope * time_moment, 0.0)
    out[_FITS] = slope * value_range / STEP_S
    out[_FITS + 1] = linear_error / count * value_range * value_range
    out[_FITS + 2] = curvature * value_range / (STEP_S * STEP_S)
    out[_FITS + 3] = (slope - 2 * curvature * middle) * value_range / STEP_S
    out[_FITS + 4] = max(linear_error - curvature * time_squared_moment, 0.0) / count * value_range * value_range


@kernel
def _fill_time_fractions(normalized: Samples, frame_count: int, minimum: float, out: Floats) -> None:
    total_variation = 0.0
    for i in range(frame_count - 1):
        total_variation += abs(normalized[i + 1] - normalized[i])
    min_change = np.float32(_MIN_CHANGE * total_variation / (frame_count - 1))
    low, high = np.float32(minimum + 0.25), np.float32(minimum + 0.9)
    below_count = above_count = rising_count = falling_count = left_count = right_count = 0
    for i in range(frame_count):
        below_count += normalized[i] < low
        above_count += normalized[i] > high
    for i in range(frame_count - 1):
        rising_count += normalized[i + 1] - normalized[i] > min_change
        falling_count += normalized[i + 1] - normalized[i] < -min_change
    for i in range(frame_count - 2):
        second_difference = (normalized[i + 2] - normalized[i + 1]) - (normalized[i + 1] - normalized[i])
        left_count += second_difference > min_change
        right_count += second_difference < -min_change
    out[_TIME_FRACTIONS], out[_TIME_FRACTIONS + 1] = below_count / frame_count, above_count / frame_count
    out[_TIME_FRACTIONS + 2], out[_TIME_FRACTIONS + 3] = (
        rising_count / (frame_count - 1),
        falling_count / (frame_count - 1),
    )
    out[_QUADRATIC_MEAN + 1], out[_QUADRATIC_MEAN + 2] = (
        left_count / max(frame_count - 2, 1),
        right_count / max(frame_count - 2, 1),
    )


@kernel
def _fill_linear_prediction(
    normalized: Samples, frame_count: int, value_range: float, lpc_buffer: Floats, out: Floats
) -> None:
    """Run the Levinson-Durbin recursion. `normalized` has `_LPC_ORDER` zeros after its frames."""
    lag0 = lag1 = lag2 = lag3 = lag4 = lag5 = 0.0
    for i in range(frame_count):
        value = np.float64(normalized[i])
        lag0 += value * value
        lag1 += value * normalized[i + 1]
        lag2 += value * normalized[i + 2]
        lag3 += value * normalized[i + 3]
        lag4 += value * normalized[i + 4]
        lag5 += value * normalized[i + 5]
    correlation = (lag0, lag1, lag2, lag3, lag4, lag5)
    error = lag0 * (1 + _WHITE_NOISE)
    for order in range(1, _LPC_ORDER + 1):
        reflection = correlation[order]
        for i in range(1, order):
            reflection -= out[_PREDICTION + i] * correlation[order - i]
            lpc_buffer[i] = out[_PREDICTION + order - i]
        reflection /= error
        for i in range(1, order):
            out[_PREDICTION + i] -= reflection * lpc_buffer[i]
        out[_PREDICTION + order] = reflection
        error *= 1 - reflection * reflection
    out[_PREDICTION] = np.sqrt(error / frame_count) * value_range


@kernel
def _fill_peak_statistics(
    normalized: Samples, frame_count: int, value_range: float, events: Indices, out: Floats
) -> None:
    """Summarize the local maxima from which the contour drops by `_PEAK_PROMINENCE` on both sides."""
    prominence = np.float32(_PEAK_PROMINENCE)
    peak_count, peak_sum, i = 0, 0.0, 0
    while i < frame_count:
        trough_value = normalized[i]
        while i < frame_count and normalized[i] <= trough_value + prominence:
            trough_value = min(trough_value, normalized[i])
            i += 1
        peak_value, peak_index = normalized[i], i
        while i < frame_count and normalized[i] >= peak_value - prominence:
            if normalized[i] > peak_value:
                peak_value, peak_index = normalized[i], i
            i += 1
        if i < frame_count:
            events[peak_count] = peak_index
            peak_sum += peak_value
            peak_count += 1
    if peak_count:
        out[_PEAKS], _, _, out[_PEAKS + 1] = _summarize_intervals(events, peak_count - 1)
        out[_PEAKS + 3] = peak_sum / peak_count * value_range
        out[_PEAKS + 2] += out[_PEAKS + 3]


@kernel
def _find_crossings(normalized: Samples, frame_count: int, level: float, events: Indices) -> int:
    """Write the frames at which the contour crosses `level` to `events[1:]`, and return their count."""
    count, threshold = 0, np.float32(level)
    for i in range(frame_count - 1):
        events[count + 1] = i + 1
        count += (normalized[i] < threshold) != (normalized[i + 1] < threshold)
    return count


@kernel
def _summarize_intervals(edges: Indices, count: int) -> tuple[float, float, float, float]:
    """Return the mean, maximum, minimum and standard deviation of the first `count` intervals between `edges`."""
    if not count:
        return 0.0, 0.0, 0.0, 0.0
    total = edges[count] - edges[0]
    longest, shortest, sum_of_squares = 0, total, 0
    for i in range(count):
        interval = edges[i + 1] - edges[i]
        longest, shortest, sum_of_squares = (
            max(longest, interval),
            min(shortest, interval),
            sum_of_squares + interval * interval,
        )
    mean = total / count
    std = np.sqrt(max(sum_of_squares / count - mean * mean, 0.0))
    return mean * STEP_S, longest * STEP_S, shortest * STEP_S, std * STEP_S
