"""Detect that a recording is a replay of an earlier one, from compact signatures.

A replay equals its original under a linear time warp, whereas a new utterance of the same sentence differs in its
syllable timing and intonation. A signature therefore holds two contours that survive codecs, loudspeakers and rooms:
the level changes in a few broad bands, and the pitch modulo `_PITCH_PERIOD_SEMITONES`. Two signatures are compared by
cross-correlation over all lags and a range of speeds.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.mel import build_triangular_filters, compute_mel_edges_hz

# `python -m scripts.tune_replay_thresholds` derives these three on training speakers.
SIMILARITY_SLOPE_PER_S = 0.11  # How much less alike two honest utterances are for each second of their duration.
SINGLE_THRESHOLD = 0.97  # For the score of one recording.
POOLED_THRESHOLD = 0.94  # For the mean score of the `POOLED_COUNT` highest-scoring recordings of a check-in.

POOLED_COUNT = 3
MAX_CREDITED_DURATION_S = 3.0  # The slope is fitted on prompts of up to about this duration.

_PITCH_WEIGHT = 0.4  # On training speakers, weights from 0.25 to 0.5 separate replays equally well.
_FORMAT = b"\x01"  # The first byte of a signature. Change it with the features; other formats never match.
_FRAME_RATE_HZ = 50
_HOP_SAMPLES = RATE_HZ // _FRAME_RATE_HZ
_WINDOW_SAMPLES = 2 * _HOP_SAMPLES
_FFT_SIZE = 1024
_BAND_COUNT = 6
_BAND_RANGE_HZ = (250, 3600)  # Small loudspeakers and telephone codecs keep this range.
_DYNAMIC_RANGE_DB = 18  # Below this, a band holds reverberation and noise more than the voice.
_PITCH_BAND_HZ = (200, 2000)
_PITCH_RANGE_HZ = (60, 500)
_PITCH_PERIOD_SEMITONES = 1.5  # It divides the octave, so octave errors have no effect.
_CHANNEL_COUNT = _BAND_COUNT + 2
_QUANTIZATION_STEPS = 31
_MIN_ACTIVE_VALUE = 3  # A frame whose values are all smaller is a pause.
_MIN_VOICING = 0.3
_MARGIN_FRAMES = 5  # Kept around the voiced frames, for the first and last consonants.
_MIN_FRAME_COUNT = 15
_MAX_FRAME_COUNT = 250
_COARSE_SPEEDS = np.geomspace(0.89, 1.125, 11)
_FINE_SPEEDS = np.geomspace(0.87, 1.15, 29)
_CANDIDATE_COUNT = 10


class ReplayMatch(NamedTuple):
    """A recording's best match among earlier ones.

    Attributes:
        similarity: The weighted mean of the band and pitch correlations at the best alignment; 1 for identical audio.
        duration_s: The recording's duration without pauses, up to `MAX_CREDITED_DURATION_S`.
    """

    similarity: float
    duration_s: float

    @property
    def score(self) -> float:
        """The similarity, credited for duration, since a short prompt is easier to repeat closely."""
        return self.similarity + SIMILARITY_SLOPE_PER_S * self.duration_s


def extract_replay_signature(samples: Samples) -> bytes:
    """Return the signature of one whole recording, given as `samples` at 16 kHz with its pauses.

    It covers up to 5 s from the first voiced frame, in 400 bytes per second. Without a voice it is empty.
    """
    if len(samples) < _MIN_FRAME_COUNT * _HOP_SAMPLES:
        return b""
    power = _compute_power_spectrogram(samples)
    band_levels = _compute_band_levels(power)
    pitch = _compute_pitch_phasors(power) * np.minimum(2 * band_levels.mean(axis=1), 1)
    voiced_indices = np.flatnonzero(np.abs(pitch) > _MIN_VOICING)
    if len(voiced_indices) < _MARGIN_FRAMES:
        return b""
    frames = np.column_stack([2 * np.gradient(band_levels, axis=0), pitch.real, pitch.imag])
    frames = frames[max(voiced_indices[0] - _MARGIN_FRAMES, 0) : voiced_indices[-1] + _MARGIN_FRAMES + 1]
    frames = frames[:_MAX_FRAME_COUNT]
    if len(frames) < _MIN_FRAME_COUNT:
        return b""
    quantized: NDArray[np.int8] = np.round(_QUANTIZATION_STEPS * frames.clip(-1, 1)).astype(np.int8)
    return _FORMAT + quantized.tobytes()


def is_replay(signatures: Sequence[bytes], earlier_signatures: Sequence[bytes]) -> bool:
    """Return whether the recordings of one check-in, given by `signatures`, replay any of `earlier_signatures`.

    One close match suffices. So do several weaker ones, as a loudspeaker in a room gives.
    """
    matches = find_best_matches(signatures, earlier_signatures)
    single_score, pooled_score = pool_scores([match.score for match in matches])
    return single_score > SINGLE_THRESHOLD or pooled_score > POOLED_THRESHOLD


def pool_scores(scores: Sequence[float]) -> tuple[float, float]:
    """Return the highest of `scores`, and the mean of the `POOLED_COUNT` highest, or 0 if there are fewer."""
    highest = sorted(scores)[-POOLED_COUNT:]
    return max(highest, default=0.0), sum(highest) / POOLED_COUNT if len(highest) == POOLED_COUNT else 0.0


def find_best_matches(signatures: Sequence[bytes], earlier_signatures: Sequence[bytes]) -> list[ReplayMatch]:
    """Return, for each of `signatures`, its best match among `earlier_signatures`; zeros if there is none."""
    queries = list(map(_decode_signature, signatures))
    references = [frames for frames in map(_decode_signature, dict.fromkeys(earlier_signatures)) if len(frames)]
    if not references or not queries:
        return [ReplayMatch(0.0, 0.0)] * len(queries)
    # The correlation is circular, and one contour's length suffices, since a replay overlaps its original fully.
    longest = max(max(map(len, references)), max(map(len, queries)) / _FINE_SPEEDS[0])
    size = 32 * (int(longest) // 32 + 1)
    padded = np.zeros((len(references), _CHANNEL_COUNT, size), np.float32)
    for row, frames in zip(padded, references, strict=True):
        row[:, : len(frames)] = frames.T
    reference_spectra = np.fft.rfft(_normalize_contours(padded))
    return [_match_query(query, reference_spectra, size) if len(query) else ReplayMatch(0.0, 0.0) for query in queries]


def _compute_power_spectrogram(samples: Samples) -> Floats:
    frames = sliding_window_view(np.pad(samples, _HOP_SAMPLES), _WINDOW_SAMPLES)[::_HOP_SAMPLES]
    spectra = np.fft.rfft(frames * np.hanning(_WINDOW_SAMPLES).astype(np.float32), _FFT_SIZE)[:, : _FFT_SIZE // 4]
    return np.square(np.abs(spectra), dtype=np.float64)


@cache
def _get_band_filters() -> Floats:
    edges_hz = compute_mel_edges_hz(_BAND_COUNT, low_hz=_BAND_RANGE_HZ[0], high_hz=_BAND_RANGE_HZ[1])
    return build_triangular_filters(np.arange(_FFT_SIZE // 4) * RATE_HZ / _FFT_SIZE, edges_hz).T


def _compute_band_levels(power: Floats) -> Floats:
    """Return each band's level `(frame_count, band_count)`: 0 at its floor, and about 1 in its loud frames."""
    bands = power @ _get_band_filters()
    loud = (bands**2).sum(axis=0) / (bands.sum(axis=0) + 1e-20) + 1e-20
    levels: Floats = np.log10(1 + bands / loud * 10 ** (_DYNAMIC_RANGE_DB / 10)) * 10 / _DYNAMIC_RANGE_DB
    return levels


def _compute_pitch_phasors(power: Floats) -> NDArray[np.complex128]:
    """Return one complex number per frame, whose angle is the log pitch and whose magnitude is the voicing."""
    bin_hz = np.arange(power.shape[1]) * RATE_HZ / _FFT_SIZE
    magnitudes = np.sqrt(power) * ((bin_hz > _PITCH_BAND_HZ[0]) & (bin_hz < _PITCH_BAND_HZ[1]))
    autocorrelation = np.fft.irfft(magnitudes, _FFT_SIZE)
    first_lag, last_lag = RATE_HZ // _PITCH_RANGE_HZ[1], RATE_HZ // _PITCH_RANGE_HZ[0]
    lags = first_lag + autocorrelation[:, first_lag:last_lag].argmax(axis=1)
    before, peak, after = (autocorrelation[np.arange(len(lags)), lags + offset] for offset in (-1, 0, 1))
    periods = lags + np.clip((after - before) / (2 * (2 * peak - before - after) + 1e-20), -0.5, 0.5)
    # White noise peaks at about 0.15, and a clean vowel at 0.4 or more.
    voicing = np.clip((peak / (autocorrelation[:, 0] + 1e-20) - 0.15) / 0.25, 0, 1)
    phasors: NDArray[np.complex128] = voicing * np.exp(2j * np.pi * 12 / _PITCH_PERIOD_SEMITONES * np.log2(periods))
    return phasors


def _decode_signature(signature: bytes) -> NDArray[np.int8]:
    """Return the frames `(frame_count, channel_count)` of `signature`; none if it is empty or in another format."""
    is_valid = signature.startswith(_FORMAT) and len(signature) % _CHANNEL_COUNT == 1
    return np.frombuffer(signature[1:] if is_valid else b"", np.int8).reshape(-1, _CHANNEL_COUNT)[:_MAX_FRAME_COUNT]


def _normalize_contours(contours: Samples) -> Samples:
    """Scale the band channels, and the pitch channels, of `(count, channel_count, size)` to unit norm, in place."""
    for group in (contours[:, :_BAND_COUNT], contours[:, _BAND_COUNT:]):
        group /= np.sqrt(np.einsum("nct,nct->n", group, group))[:, None, None] + 1e-9
    return contours


def _compute_warped_spectra(frames: NDArray[np.int8], speeds: Floats, size: int) -> NDArray[np.complex64]:
    """Return the spectra `(speed_count, channel_count, bin_count)` of `frames` resampled at each of `speeds`."""
    positions = np.minimum(speeds[:, None] * np.arange(size), len(frames))
    indices, fractions = positions.astype(np.intp), (positions % 1).astype(np.float32)[..., None]
    padded = np.pad(frames, ((0, 2), (0, 0))).astype(np.float32)
    warped = (1 - fractions) * padded[indices] + fractions * padded[indices + 1]
    return np.fft.rfft(_normalize_contours(np.ascontiguousarray(warped.transpose(0, 2, 1))))


def _correlate(query_spectra: NDArray[np.complex64], reference_spectra: NDArray[np.complex64], size: int) -> Samples:
    """Return the cross-correlation `(speed_count, reference_count, size)`, summed over the channels."""
    products = query_spectra.transpose(2, 0, 1).conj() @ reference_spectra.transpose(2, 1, 0)
    return np.fft.irfft(products.transpose(1, 2, 0), size)


def _match_query(query: NDArray[np.int8], reference_spectra: NDArray[np.complex64], size: int) -> ReplayMatch:
    """Shortlist references by their band contours at half the frame rate, then search those at twice the rate."""
    if len(reference_spectra) > _CANDIDATE_COUNT:
        low_bins = np.s_[:, :_BAND_COUNT, : size // 6]
        coarse_spectra = _compute_warped_spectra(query, _COARSE_SPEEDS, size)
        coarse_scores = _correlate(coarse_spectra[low_bins], reference_spectra[low_bins], size // 2).max(axis=(0, 2))
        reference_spectra = reference_spectra[np.argsort(coarse_scores)[-_CANDIDATE_COUNT:]]
    spectra = _compute_warped_spectra(query, _FINE_SPEEDS, size)
    band_scores = 2 * _correlate(spectra[:, :_BAND_COUNT], reference_spectra[:, :_BAND_COUNT], 2 * size)
    # Only the best speed and lag of each reference's band contours need the pitch.
    speed_indices, lags = np.divmod(
        band_scores.transpose(1, 0, 2).reshape(len(reference_spectra), -1).argmax(1), 2 * size
    )
    similarities = []
    for index, (speed_index, lag) in enumerate(zip(speed_indices, lags, strict=True)):
        delay = np.exp(-1j * np.pi * lag * np.arange(spectra.shape[2]) / size)
        query_pitch = [1, 1j] @ np.fft.irfft(spectra[speed_index, _BAND_COUNT:] * delay)
        reference_pitch = [1, 1j] @ np.fft.irfft(reference_spectra[index, _BAND_COUNT:])
        pitch_similarity = abs(np.vdot(query_pitch, reference_pitch))
        band_similarity = band_scores[speed_index, index, lag]
        similarities.append((1 - _PITCH_WEIGHT) * band_similarity + _PITCH_WEIGHT * pitch_similarity)
    duration_s = np.count_nonzero(np.abs(query).max(axis=1) >= _MIN_ACTIVE_VALUE) / _FRAME_RATE_HZ
    return ReplayMatch(float(max(similarities)), min(float(duration_s), MAX_CREDITED_DURATION_S))
