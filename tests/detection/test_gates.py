"""The contract of every gate in `GATES`."""

from typing import get_args

import numpy as np
import pytest

from sobervoice.detection.gates import GATES, PASSED, apply_quality_gates, find_first_failed_gate
from sobervoice.detection.reading import ReasonCode
from sobervoice.detection.reasons import REASONS
from sobervoice.detection.segment_table import SEGMENT_COLUMNS, build_segment_table
from tests.detection.tables import NOISY, NON_SPEECH, NONTARGET, build_table

for_each_gate = pytest.mark.parametrize("gate", GATES, ids=lambda gate: gate.column)


def check_values(gate, values, is_compared=1, **options):
    """Return whether each of `values` passes `gate` with the limits 0.2 and 0.8, with all other gates off."""
    limits = {other.column: (None, None) for other in GATES} | {gate.column: (0.2, 0.8)}
    segments = build_segment_table([{"is_compared": is_compared, gate.column: value} for value in values])
    indices = find_first_failed_gate(segments, limits, **options)
    assert set(indices) <= {PASSED, GATES.index(gate)}
    return (indices == PASSED).tolist()


@for_each_gate
def test_a_gate_has_a_column_a_reason_code_and_a_message(gate):
    assert gate.column in SEGMENT_COLUMNS
    assert gate.reason_code in get_args(ReasonCode)
    assert gate.reason_code in REASONS


@for_each_gate
def test_a_gate_passes_only_values_within_its_limits(gate):
    assert check_values(gate, [0.1, 0.2, 0.5, 0.8, 0.9]) == [False, True, True, True, False]


@for_each_gate
def test_a_gate_fails_on_a_value_that_is_not_finite(gate):
    assert check_values(gate, [np.nan, np.inf, -np.inf]) == [False] * 3


@for_each_gate
def test_an_enrolled_segment_may_lack_a_value(gate):
    assert check_values(gate, [np.nan, np.inf, 0.9], allow_missing=True) == [True, False, False]


@for_each_gate
def test_only_the_verification_gates_skip_a_segment_that_was_not_compared(gate):
    is_verification_gate = gate.column in ("verification_margin", "duplicate_score")
    assert check_values(gate, [np.nan], is_compared=0) == [is_verification_gate]


def test_infinity_fails_a_gate_that_is_open_on_that_side():
    assert not apply_quality_gates(build_table({"snr_db": np.inf}), {"snr_db": (10, None)}).passed_mask.any()


def test_the_first_failed_gate_gives_the_reason():
    results = apply_quality_gates(build_table({}, NOISY | NONTARGET, NON_SPEECH | NOISY), {"snr_db": (10, None)})
    assert [GATES[index].reason_code for index in results.failed_gate_index[1:]] == ["noise", "no_speech"]
    assert results.passed_mask.tolist() == [True, False, False]
    assert results.speech_mask.tolist() == [True, True, False]
