"""Decide whether the channels of a recording hold the same speaker or different speakers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sobervoice.audio.analysis import analyse_speech, unpack_analysis
from sobervoice.audio.decoding.chunks import AudioChunk
from sobervoice.audio.quality import measure_clipped_share
from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.audio.segmenter import segment_audio

_MAX_CLIPPED_SHARE = 0.01
_FRAME_SAMPLES, _HOP_SAMPLES = 512, 256
_BAND_EDGE_BINS = np.unique(np.geomspace(8, 112, 21).round().astype(int))  # They span 250 to 3,500 Hz.
_DYNAMIC_RANGE_DB = 40
_MAX_LAG_FRAMES = 32  # This is half a second.
_MIN_SPEECH_FRAMES = 30  # This is half a second.
_ECHO_FRAMES = 10  # Reverberation smears a level over about this many frames (160 ms).
# These three separate the microphone arrangements in tests/audio/test_channel_selection.py.
_UNRELATED_CORRELATION = 0.33
_TURN_TAKING_DB = 11.0
_DROPOUT_DB = 20.0


class ChannelExcerpt:
    """Measure channel `number` of `excerpts`, counted from 1, computing each property on first use."""

    def __init__(self, number: int, excerpts: Sequence[AudioChunk]) -> None:
        self.number = number
        self._excerpts = [excerpt.select_channel(number) for excerpt in excerpts]
        self._stored_samples = np.concatenate([excerpt.frames[:, 0] for excerpt in self._excerpts])
        self._differences = np.diff(self._stored_samples)

    def compute_correlation(self, other: ChannelExcerpt) -> float:
        """Return the absolute correlation of this waveform with `other`'s, after differencing removes DC and hum."""
        return abs(_compute_cosine_similarity(self._differences, other._differences))

    @cached_property
    def is_clipped(self) -> bool:
        """Whether more than 1 % of the samples are clipped."""
        return measure_clipped_share(self._stored_samples) > _MAX_CLIPPED_SHARE

    @cached_property
    def _samples(self) -> Samples:
        return np.concatenate(
            [soxr.resample(excerpt.frames[:, 0], excerpt.rate_hz, RATE_HZ, "LQ") for excerpt in self._excerpts]
        )

    @cached_property
    def levels_db(self) -> Floats:
        """The band levels, of shape `(frame_count, band_count)`."""
        frames = sliding_window_view(np.pad(self._samples, (0, _FRAME_SAMPLES)), _FRAME_SAMPLES)[::_HOP_SAMPLES]
        power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME_SAMPLES))) ** 2
        bands = np.add.reduceat(power, _BAND_EDGE_BINS, axis=1)[:, :-1]
        levels_db: Floats = 10 * np.log10(bands + bands.max(axis=0) * 10 ** (-_DYNAMIC_RANGE_DB / 10) + 1e-30)
        return levels_db

    @cached_property
    def speech_mask(self) -> NDArray[np.bool_]:
        """Whether each frame holds speech."""
        mask = np.zeros(len(self.levels_db), bool)
        for segment in segment_audio([self._samples]):
            analysis = unpack_analysis(analyse_speech(segment.samples))
            start = int(segment.start_index + analysis.speech_start_index) // _HOP_SAMPLES
            end = int(segment.start_index + analysis.speech_end_index) // _HOP_SAMPLES
            mask[start:end] |= analysis.speech_s > 0
        return mask

    @property
    def has_speech(self) -> bool:
        """Whether there is enough speech for a comparison."""
        return bool(self.speech_mask.sum() >= _MIN_SPEECH_FRAMES)


def find_distinct_speakers(channels: Sequence[ChannelExcerpt]) -> list[ChannelExcerpt]:
    """Return, for each speaker, the first of `channels` that holds them without dropping out.

    Every channel must hold speech.
    """
    speakers: list[ChannelExcerpt] = []
    for channel in channels:
        for index, speaker in enumerate(speakers):
            is_same_speaker, drops_out = _compare_channels(speaker, channel)
            if is_same_speaker:
                speakers[index] = channel if drops_out else speaker
                break
        else:
            speakers.append(channel)
    return speakers


def _compare_channels(first: ChannelExcerpt, second: ChannelExcerpt) -> tuple[bool, bool]:
    """Return whether both channels hold the same speaker, and whether `first` drops out where `second` does not.

    Different speakers have unrelated spectra or, if each microphone also picks up the other, take turns being louder.
    """
    first_detail, second_detail = _remove_level_trend(first.levels_db), _remove_level_trend(second.levels_db)
    max_lag = min(_MAX_LAG_FRAMES, len(first_detail) // 4)
    lag = max(
        range(-max_lag, max_lag + 1),
        key=lambda lag: _compute_cosine_similarity(first_detail, np.roll(second_detail, lag, axis=0)),
    )
    overlap = first.speech_mask & np.roll(second.speech_mask, lag)
    similarity = _compute_cosine_similarity(first_detail[overlap], np.roll(second_detail, lag, axis=0)[overlap])
    first_lead_db, second_lead_db = _compute_lead_db(first, second, lag), _compute_lead_db(second, first, -lag)
    take_turns = (
        first_lead_db + second_lead_db > _TURN_TAKING_DB and min(first_lead_db, second_lead_db) > _TURN_TAKING_DB / 3
    )
    are_different = similarity < _UNRELATED_CORRELATION or take_turns
    return not are_different, second_lead_db - first_lead_db > _DROPOUT_DB


def _remove_level_trend(levels_db: Floats) -> Floats:
    """Return `levels_db` without the microphone's frequency response and the slow changes of level."""
    centred_db = levels_db - levels_db.mean(axis=0)
    detail_db: Floats = centred_db - _view_echo_windows(centred_db).mean(axis=2)
    return detail_db


def _compute_lead_db(channel: ChannelExcerpt, other: ChannelExcerpt, lag: int) -> float:
    """Return how far `channel` exceeds `other`, delayed by `lag` frames, during its own loud speech."""
    levels_db = _normalize_levels_db(channel)[channel.speech_mask]
    other_peaks_db = _view_echo_windows(np.roll(_normalize_levels_db(other), lag, axis=0)).max(axis=2)
    lead_db = levels_db - other_peaks_db[channel.speech_mask]
    is_loud = levels_db >= np.quantile(levels_db, 0.7, axis=0)
    return float(np.nanquantile(np.where(is_loud, lead_db, np.nan), 0.85, axis=0).mean())


def _normalize_levels_db(channel: ChannelExcerpt) -> Floats:
    """Return the levels relative to the channel's loud speech in each band."""
    levels_db: Floats = channel.levels_db - np.quantile(channel.levels_db[channel.speech_mask], 0.95, axis=0)
    return levels_db


def _view_echo_windows(levels_db: Floats) -> Floats:
    """Return each frame's neighbours within `_ECHO_FRAMES`, of shape `(frame_count, band_count, window_length)`."""
    padded = np.pad(levels_db, ((_ECHO_FRAMES, _ECHO_FRAMES), (0, 0)), "edge")
    return sliding_window_view(padded, 2 * _ECHO_FRAMES + 1, axis=0)


def _compute_cosine_similarity(first: NDArray[Any], second: NDArray[Any]) -> float:
    return float(np.vdot(first, second)) / (float(np.linalg.norm(first)) * float(np.linalg.norm(second)) or 1.0)
