"""Track F0 and voicing as the best path through each frame's pitch candidates, with costs after Boersma (1993)."""

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.features.is11.kernel import Indices, kernel
from sobervoice.features.is11.pitch_candidates import MAX_F0_HZ, MIN_F0_HZ, find_pitch_candidates

# A path's score is each frame's periodicity, or _VOICING_THRESHOLD where it is unvoiced, minus the costs below.
# They were tuned against Praat, which tests/features/is11/test_pitch.py compares with.
_VOICING_THRESHOLD = 0.45
_OCTAVE_JUMP_COST = 0.35
_SWITCH_COST = 0.14
_COST_PER_OCTAVE_DOWN = 0.01  # A periodic signal also repeats at twice its period.
# Engine noise is periodic too, at a low frequency. Its cost is capped, so that a clear low voice is still tracked.
_LOW_PITCH_OCTAVES = np.float32(np.log2(76 / MIN_F0_HZ))
_COST_PER_LOW_OCTAVE = 5.0
_RUMBLE_COST = 0.3
_MAX_ENGINE_COST = 0.33
# Hum in a pause is periodic too, so frames below this fraction of the peak envelope are biased toward unvoiced.
_SILENCE_THRESHOLD = 0.0414
_SILENCE_BONUS = 2.0
_PEAK_DECAY = 10 ** (-0.005 / 20)  # Per frame, which is 0.5 dB per second.


def track_pitch(samples: Samples) -> tuple[Samples, Samples]:
    """Return F0 in Hz (0 where unvoiced) and the voicing probability for each 10 ms frame of `samples`."""
    octaves, periodicity, rumble, peak = find_pitch_candidates(samples)
    engine_cost = _RUMBLE_COST * rumble[:, None] + _COST_PER_LOW_OCTAVE * np.maximum(_LOW_PITCH_OCTAVES - octaves, 0)
    octaves_down = np.float32(np.log2(MAX_F0_HZ / MIN_F0_HZ)) - octaves
    voiced_scores = periodicity - np.minimum(engine_cost, _MAX_ENGINE_COST) - _COST_PER_OCTAVE_DOWN * octaves_down
    relative_level = peak / _compute_peak_envelope(peak + np.float32(1e-10), np.empty_like(peak))
    unvoiced_scores = _VOICING_THRESHOLD + _SILENCE_BONUS * np.maximum(1 - relative_level / _SILENCE_THRESHOLD, 0)

    scores = np.column_stack([np.where(periodicity > 0, voiced_scores, -1e3), unvoiced_scores])
    f0_hz = np.zeros_like(peak)
    voicing = periodicity.max(axis=1)
    _decode_best_path(octaves, scores, np.zeros(scores.shape, np.int64), f0_hz)
    return f0_hz, voicing


@kernel
def _compute_peak_envelope(peak: Samples, out: Samples) -> Samples:
    level = 0.0
    for frame in range(len(peak)):
        out[frame] = level = max(peak[frame], level * _PEAK_DECAY)
    for frame in range(len(peak) - 1, -1, -1):
        out[frame] = level = max(out[frame], level * _PEAK_DECAY)
    return out


@kernel
def _decode_best_path(octaves: Samples, scores: Samples, backpointers: Indices, f0_hz: Samples) -> None:
    """Run Viterbi decoding, which overwrites `scores` with path scores. The last state means unvoiced."""
    frame_count, unvoiced_state = octaves.shape
    for frame in range(1, frame_count):
        for state in range(unvoiced_state + 1):
            best_score = scores[frame - 1, unvoiced_state] - (_SWITCH_COST if state < unvoiced_state else 0.0)
            best_origin = unvoiced_state
            for previous_state in range(unvoiced_state):
                cost = _SWITCH_COST
                if state < unvoiced_state:
                    cost = _OCTAVE_JUMP_COST * abs(octaves[frame, state] - octaves[frame - 1, previous_state])
                if scores[frame - 1, previous_state] - cost > best_score:
                    best_score, best_origin = scores[frame - 1, previous_state] - cost, previous_state
            # Scores are relative to the unvoiced state, or float32 would lose precision.
            scores[frame, state] += best_score - scores[frame - 1, unvoiced_state]
            backpointers[frame, state] = best_origin
    state = unvoiced_state
    for candidate in range(unvoiced_state):
        if scores[frame_count - 1, candidate] > scores[frame_count - 1, state]:
            state = candidate
    for frame in range(frame_count - 1, -1, -1):
        if state < unvoiced_state:
            f0_hz[frame] = MIN_F0_HZ * np.exp2(octaves[frame, state])
        state = backpointers[frame, state]
