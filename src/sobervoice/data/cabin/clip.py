"""Describe an utterance in a condition as plain data; nothing is decoded or generated until a mix is applied."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.data.cabin.conditions import CLEAN
from sobervoice.data.cabin.rooms import Room
from sobervoice.data.cabin.talk import Passenger, TimedSpeech
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.features.cached_audio import FULL_SPAN, Span

_MIX_VERSION = 1  # part of the cache key; increment it whenever the samples of a given mix change
NOMINAL_SPEECH_POWER = 10 ** (-26 / 10)  # the reference level for digitally silent speech


class LoopSource(Protocol):
    """A background signal that can be repeated without a discontinuity."""

    @property
    def key(self) -> str:
        """A string that identifies the signal in cache keys."""

    def get_loop(self) -> Samples:
        """Return one period of the signal at 16 kHz, as a read-only array."""


@dataclass(frozen=True, slots=True)
class Layer:
    """A looped background source at a given offset and level."""

    source: LoopSource
    position: float  # the start offset as a fraction of the loop
    ratio_db: float  # the unweighted speech-to-layer power ratio over the whole clip

    def render_samples(self, sample_count: int, speech_power: float) -> Samples:
        """Return `sample_count` samples, scaled to `ratio_db` below the mean square `speech_power`."""
        loop = self.source.get_loop()
        start = int(self.position * len(loop))
        head = loop[start : start + sample_count]
        repeat_count, tail_length = divmod(sample_count - len(head), len(loop))
        samples = np.concatenate([head, *[loop] * repeat_count, loop[:tail_length]])
        if power := compute_mean_square(samples):
            samples *= (speech_power / power / 10 ** (self.ratio_db / 10)) ** 0.5
        return samples


@dataclass(frozen=True, slots=True)
class Mix:
    """The backgrounds, the room and the passenger that one draw adds to speech."""

    noise: Layer | None = None
    music: Layer | None = None
    radio: Layer | None = None
    room: Room | None = None
    passenger: Passenger | None = None

    @property
    def snr_db(self) -> float:
        """The ratio of speech to road noise in dB; NaN without road noise."""
        return self.noise.ratio_db if self.noise else np.nan

    @property
    def key(self) -> str:
        """A string that identifies the mix in cache keys."""
        layer_keys = [f"{layer.source.key}@{layer.position}:{layer.ratio_db}" for layer in self._layers]
        other_keys = [component.key for component in (self.room, self.passenger) if component]
        return "+".join([str(_MIX_VERSION), *layer_keys, *other_keys])

    @property
    def _layers(self) -> list[Layer]:
        return [layer for layer in (self.noise, self.music, self.radio) if layer]

    def apply(self, samples: Samples) -> Samples:
        """Return `samples` mixed with the backgrounds, at the original speech level and so possibly above full scale.

        The result has the length of `samples`, unless a passenger's turns extend it.
        """
        speech_power = compute_mean_square(samples) or NOMINAL_SPEECH_POWER
        if self.passenger and len(samples):
            driver, passenger = _render_tracks(self.passenger.interleave_turns(samples, speech_power))
            mixed = (self.room.apply(driver) if self.room else driver) + self.passenger.seat.apply(passenger)
        else:
            mixed = self.room.apply(samples) if self.room else samples
        for layer in self._layers:
            background = layer.render_samples(len(mixed), speech_power)
            background += mixed
            mixed = background
        return mixed


@dataclass(frozen=True, slots=True)
class Clip:
    """An utterance, the mix that is applied to it, and a span of the result."""

    utterance: Utterance
    condition: str = CLEAN
    mix: Mix | None = None
    span: Span = FULL_SPAN  # sample indices into the mixed audio

    def load(self) -> Samples:
        """Decode and mix the utterance, and return the samples of `span` at 16 kHz."""
        samples = self.utterance.load()
        return (self.mix.apply(samples) if self.mix else samples)[slice(*self.span)]


def _render_tracks(turns: list[TimedSpeech]) -> Samples:
    """Return the driver and passenger waveforms as float32 of shape (2, sample_count)."""
    tracks = np.zeros((2, max(turn.start + len(turn.samples) for turn in turns)), np.float32)
    for turn in turns:
        tracks[0 if turn.is_driver else 1, turn.start : turn.start + len(turn.samples)] += turn.samples
    return tracks


def compute_mean_square(samples: Samples) -> float:
    # Not np.dot: BLAS sums in an order that depends on its threads.
    """Return the mean square of `samples`, or 0 if it is empty."""
    return float(np.einsum("i,i", samples, samples)) / max(1, len(samples))
