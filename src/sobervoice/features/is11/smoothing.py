"""Smooth contours and compute their deltas. Neither filter crosses a gap, such as a run of unvoiced frames."""

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.features.is11.kernel import Mask, kernel


def smooth_contours(rows: Samples, defined: Mask | None = None) -> Samples:
    """Return the three-frame moving average of `rows (contours, frames)`, and 0 where `defined` is false."""
    return _filter_contours(rows, defined, False)


def compute_deltas(rows: Samples, defined: Mask | None = None) -> Samples:
    """Return the five-frame regression slope, per frame, of `rows (contours, frames)`; 0 where `defined` is false."""
    return _filter_contours(rows, defined, True)


def _filter_contours(rows: Samples, defined: Mask | None, is_delta: bool) -> Samples:
    frame_count = rows.shape[1]
    out = np.zeros(rows.shape, np.float32)
    defined = np.ones(frame_count, bool) if defined is None else defined
    _filter_runs(rows, defined, is_delta, np.empty(frame_count + 4, np.float32), out)
    return out


@kernel
def _filter_runs(rows: Samples, defined: Mask, is_delta: bool, padded: Samples, out: Samples) -> None:
    """Filter each run of defined frames, padded by repeating its first and last values."""
    start = 0
    for stop in range(len(defined) + 1):
        if stop < len(defined) and defined[stop]:
            continue
        run_length = stop - start
        for row in range(len(rows) if run_length else 0):
            values, result = rows[row, start:stop], out[row, start:stop]
            padded[0] = padded[1] = values[0]
            padded[run_length + 2] = padded[run_length + 3] = values[run_length - 1]
            for i in range(run_length):
                padded[i + 2] = values[i]
            if is_delta:
                for i in range(run_length):
                    result[i] = 0.2 * (padded[i + 4] - padded[i]) + 0.1 * (padded[i + 3] - padded[i + 1])
            else:
                for i in range(run_length):
                    result[i] = (padded[i + 1] + padded[i + 2] + padded[i + 3]) / np.float32(3)
        start = stop + 1
