"""Simulate competing speech: a passenger who takes turns with the driver, and talk radio."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.recordings import Excerpt, crossfade_loop, remove_silence
from sobervoice.data.cabin.rooms import Room
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import AudioError
from sobervoice.io.digests import hash_samples, hash_values

_MAX_TALKER_S = 40  # of speech per talker that is kept in memory
_FRAME_SAMPLES = RATE_HZ // 50
_PAUSE_FRAMES = 10
_EDGE_POWER_RATIO = 0.01  # relative to a phrase's mean; quieter frames at its ends are trimmed
_MAX_PHRASE_S = 5
_MAX_TURN_S = 12  # the driver's longest turn beside a passenger
_TURN_GAP_S = (0.3, 0.5)  # mean and standard deviation of the gap between turns; a quarter are negative
_MAX_OVERLAP_S = 1.0
_RADIO_BAND_HZ = (200, 4000)


@dataclass(frozen=True, slots=True)
class UtteranceSource:
    """A corpus utterance that serves as competing speech for another speaker."""

    utterance: Utterance
    mtime_ns: int  # of the audio file; invalidates cached phrases


@dataclass(frozen=True, slots=True)
class Talker:
    """The speech of one competing speaker."""

    speaker: str
    sources: tuple[Excerpt | UtteranceSource, ...]
    files: frozenset[Path] = field(default=frozenset(), compare=False)  # all of the speaker's files in --talk

    @property
    def key(self) -> str:
        """A digest of the phrases, for cache keys."""
        return _hash_phrases(self)

    def get_phrases(self) -> Sequence[Samples]:
        """Return phrases of at most 5 s, at unit power and trimmed of silence."""
        return _load_phrases(self)


@dataclass(frozen=True, slots=True)
class RadioSource:
    """A talker's speech as talk radio: band-limited, and with its pauses removed."""

    talker: Talker

    @property
    def key(self) -> str:
        """A string that identifies the signal in cache keys."""
        return f"radio/{self.talker.key}"

    def get_loop(self) -> Samples:
        """Return the speech as a cached, read-only loop."""
        return _build_radio_loop(self.talker)


class TimedSpeech(NamedTuple):
    """One turn of a conversation, with its start offset."""

    start: int  # in samples
    samples: Samples
    is_driver: bool


@dataclass(frozen=True, slots=True)
class Passenger:
    """A talker who alternates with the driver, and is reverberated by `seat`."""

    talker: Talker
    seat: Room
    ratio_db: float  # the driver-to-passenger power ratio during speech
    seed: int

    @property
    def key(self) -> str:
        """A string that identifies the passenger in cache keys."""
        return f"passenger/{self.talker.key}/{self.seat.key}/{self.seed}:{self.ratio_db}"

    def iter_turns(self, speech_power: float, rng: Generator) -> Iterator[Samples]:
        """Yield unreverberated phrases indefinitely, `ratio_db` below the mean square `speech_power`."""
        phrases = self.talker.get_phrases()
        gain = np.float32((speech_power / 10 ** (self.ratio_db / 10)) ** 0.5)
        return (gain * phrase for phrase in islice(cycle(phrases), int(rng.integers(len(phrases))), None))

    def interleave_turns(self, driver: Samples, speech_power: float) -> list[TimedSpeech]:
        """Split all of the `driver` waveform into turns, and pair each with a turn of the passenger."""
        rng = np.random.default_rng(self.seed)
        passenger_turns, passenger_first = self.iter_turns(speech_power, rng), rng.random() < 0.5
        conversation: list[TimedSpeech] = []
        for driver_turn in split_at_pauses([driver]):
            pair = [(driver_turn, True), (next(passenger_turns), False)]
            for samples, is_driver in reversed(pair) if passenger_first else pair:
                conversation.append(
                    TimedSpeech(
                        draw_turn_start(conversation[-1], samples, rng) if conversation else 0, samples, is_driver
                    )
                )
        return conversation


def draw_turn_start(previous: TimedSpeech, samples: Samples, rng: Generator) -> int:
    """Return the sample index at which the turn `samples` starts: usually after `previous`, sometimes overlapping."""
    max_overlap = min(_MAX_OVERLAP_S * RATE_HZ, len(previous.samples) / 3, len(samples) / 3)
    return previous.start + len(previous.samples) + round(max(-max_overlap, rng.normal(*_TURN_GAP_S) * RATE_HZ))


def split_at_pauses(blocks: Iterable[Samples], max_duration_s: int = _MAX_TURN_S) -> Iterator[Samples]:
    """Yield all samples of `blocks`, split at the quietest points into segments of at most `max_duration_s`."""
    max_length, buffer = max_duration_s * RATE_HZ, np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) > max_length:
            search_start, search_end = max_length // 3, min(max_length, len(buffer) - RATE_HZ)
            quietest_frame = np.convolve(
                _compute_frame_powers(buffer[search_start:search_end]), np.ones(_PAUSE_FRAMES), "valid"
            ).argmin()
            split_index = search_start + (int(quietest_frame) + _PAUSE_FRAMES // 2) * _FRAME_SAMPLES
            yield buffer[:split_index]
            buffer = buffer[split_index:]
    if len(buffer):
        yield buffer


def _compute_frame_powers(samples: Samples) -> Samples:
    powers: Samples = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES).var(axis=1)
    return powers


@lru_cache(maxsize=64)  # each is under 3 MB
def _load_phrases(talker: Talker) -> tuple[Samples, ...]:
    candidates = (
        _prepare_phrase(segment)
        for source in talker.sources
        for segment in split_at_pauses(_read_source_blocks(source), _MAX_PHRASE_S)
    )
    phrases: list[Samples] = []
    for phrase in filter(len, candidates):
        phrases.append(phrase)
        if sum(map(len, phrases)) > _MAX_TALKER_S * RATE_HZ:
            break
    if not phrases:
        raise AudioError(f"{talker.speaker}: has no audible speech for a passenger or the radio; give --talk DIR.")
    return tuple(phrases)


def _read_source_blocks(source: Excerpt | UtteranceSource) -> Iterator[Samples]:
    if isinstance(source, UtteranceSource):
        with suppress(AudioError):  # an unreadable file is reported when its utterance is scored
            yield from source.utterance.read_blocks()
    else:
        samples = source.load()
        yield samples if len(remove_silence(samples)) >= RATE_HZ else source.get_loop()


def _prepare_phrase(segment: Samples) -> Samples:
    """Return `segment` trimmed, normalized and faded, or an empty array if under 0.2 s of it is audible."""
    if len(remove_silence(segment)) < _PAUSE_FRAMES * _FRAME_SAMPLES:
        return segment[:0]
    powers = _compute_frame_powers(segment)
    active_frames = np.flatnonzero(powers > _EDGE_POWER_RATIO * powers.mean())
    phrase = segment[max(0, active_frames[0] - 2) * _FRAME_SAMPLES : (active_frames[-1] + 3) * _FRAME_SAMPLES]
    return apply_fades((phrase - phrase.mean()) / phrase.std())


def apply_fades(samples: Samples) -> Samples:
    """Return `samples` with linear fades of 10 ms at both ends, which prevent clicks."""
    ramp = np.arange(len(samples), dtype=np.float32) / np.float32(RATE_HZ / 100)
    faded: Samples = samples * np.minimum(1, np.minimum(ramp, ramp[::-1]))
    return faded


@lru_cache(maxsize=4096)
def _hash_phrases(talker: Talker) -> str:
    return hash_values([hash_samples(phrase) for phrase in talker.get_phrases()])


@lru_cache(maxsize=64)
def _build_radio_loop(talker: Talker) -> Samples:
    loop = crossfade_loop(remove_silence(np.concatenate(talker.get_phrases())))
    hz = np.fft.rfftfreq(len(loop), 1 / RATE_HZ)
    low_hz, high_hz = _RADIO_BAND_HZ
    gains = ((hz / low_hz) ** 8 / (1 + (hz / low_hz) ** 8) / (1 + (hz / high_hz) ** 16)) ** 0.5
    filtered: Samples = np.fft.irfft(np.fft.rfft(loop) * gains, len(loop)).astype(np.float32)
    filtered.flags.writeable = False
    return filtered
