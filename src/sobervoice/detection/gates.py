"""Quality gates. A gate is a column of the segment table and the range in which its value must lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.artifacts import MAX_DROPOUTS_PER_S, MAX_ECHO_GAIN
from sobervoice.audio.quality import WIDE_BAND_HZ
from sobervoice.detection.reading import ReasonCode
from sobervoice.detection.segment_table import SegmentTable

# The lowest and the highest value that pass, by column. None is no bound.
GateLimits = Mapping[str, tuple[float | None, float | None]]

PASSED = -1
BAND_SHARE = 0.8  # The share of the reference bandwidth that audio must keep, since codecs cut off at any frequency.
NARROW_BAND_HZ = 5000.0  # A reference below this is telephone audio.


class Gate(NamedTuple):
    """One check of a segment.

    Attributes:
        column: The column of the segment table that it checks.
        reason_code: The reason that a failure gives.
        default_limits: The range that applies unless the backend sets one for `column`.
        mask_column: If set, the gate applies only to segments in which this column is 1.
        export_alias: The column's name in exports, if that is not `column`.
    """

    column: str
    reason_code: ReasonCode
    default_limits: tuple[float | None, float | None] = (None, None)
    mask_column: str | None = None
    export_alias: str | None = None

    @property
    def serialized_name(self) -> str:
        """The column's name in exports."""
        return self.export_alias or self.column


# The first gate that fails gives the reason. Poor audio also distorts a voiceprint, so verification comes after it.
GATES = (
    Gate("speech_s", "no_speech", (0.1, None)),
    Gate("duplicate_score", "already_enrolled", (None, 0.985), "is_compared", export_alias="enrolled_match"),
    Gate("bandwidth_hz", "band"),
    Gate("clipped_share", "clipped"),
    Gate("dropouts_per_s", "dropouts", (None, MAX_DROPOUTS_PER_S)),
    Gate("snr_db", "noise"),
    Gate("rumble_db", "noise"),
    Gate("c50_db", "room"),
    Gate("echo_gain", "room", (None, MAX_ECHO_GAIN)),
    Gate("verification_margin", "other_voice", (0.0, None), "is_compared", export_alias="voice"),
    Gate("ood", "out_of_distribution"),
    Gate("raw", "out_of_distribution"),
)
REASON_CODES = np.array([*(gate.reason_code for gate in GATES), ""])  # Indexed by a gate's index, or by PASSED.


@dataclass(frozen=True)
class GateResults:
    """The outcome of the gates. Each array has the shape of the segment table."""

    failed_gate_index: NDArray[np.int64]
    passed_mask: NDArray[np.bool_]
    speech_mask: NDArray[np.bool_]  # Segments that hold speech, whether or not they pass the other gates.


def apply_quality_gates(segments: SegmentTable, limits: GateLimits) -> GateResults:
    """Check `segments` against every gate, with `limits` in place of the gates' default limits."""
    failed_gate_index = find_first_failed_gate(segments, limits)
    return GateResults(failed_gate_index, failed_gate_index == PASSED, REASON_CODES[failed_gate_index] != "no_speech")


def find_first_failed_gate(
    segments: SegmentTable, limits: GateLimits, *, allow_missing: bool = False
) -> NDArray[np.int64]:
    """Return the index in `GATES` of the first gate that each segment fails, or `PASSED`.

    A value that is not finite fails every gate that has a limit.

    Args:
        segments: The table to check.
        limits: Ranges that replace the gates' default limits.
        allow_missing: Let NaN pass. This is for enrolled segments, since profiles of format 1 lack some columns.
    """
    failed_gate_index = np.full(segments.shape, PASSED)
    for index, gate in reversed(list(enumerate(GATES))):
        low, high = limits.get(gate.column, gate.default_limits)
        if low is None and high is None:
            continue
        values = segments[gate.column]
        failed_mask = np.isinf(values) if allow_missing else ~np.isfinite(values)
        if low is not None:
            failed_mask |= values < low
        if high is not None:
            failed_mask |= values > high
        if gate.mask_column:
            failed_mask &= segments[gate.mask_column] == 1
        failed_gate_index[failed_mask] = index
    return failed_gate_index


def compute_bandwidth_limits(narrowest_hz: float, widest_hz: float) -> tuple[float, float | None]:
    """Return the bandwidth range that matches reference audio with bandwidths from `narrowest_hz` to `widest_hz`."""
    return min(WIDE_BAND_HZ, BAND_SHARE * narrowest_hz), WIDE_BAND_HZ if widest_hz < NARROW_BAND_HZ else None
