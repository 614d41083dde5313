"""Render a whole drive as one continuous recording, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, repeat

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.clip import NOMINAL_SPEECH_POWER, LoopSource, compute_mean_square
from sobervoice.data.cabin.rooms import Room
from sobervoice.data.cabin.talk import Passenger, TimedSpeech, apply_fades, draw_turn_start, split_at_pauses
from sobervoice.data.corpus.utterance import Utterance

_BLOCK_SAMPLES = 10 * RATE_HZ
_PAUSE_RANGE_S = (1.0, 6.0)
_END_PAUSE_SAMPLES = 2 * RATE_HZ
_REPLY_PROBABILITY = 0.6  # that the passenger answers a turn of the driver
_CONTINUATION_PROBABILITY = 0.4  # that the passenger adds another phrase
_NOISE_FLOOR_DB = 60.0  # below the speech, since real microphones never give digital silence


@dataclass(frozen=True, slots=True)
class Turn:
    """One speaker's turn, in seconds from the start of the trip."""

    utterance: Utterance | None  # the driver's utterance that contains the turn; None for the passenger
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class Playlist:
    """Loops that play consecutively, without gaps and at one level."""

    sources: tuple[LoopSource, ...]
    ratio_db: float  # the speech-to-playlist power ratio

    def iter_blocks(self, speech_power: float) -> Iterator[Samples]:
        """Yield blocks of 10 s indefinitely, `ratio_db` below the mean square `speech_power`."""
        buffer = np.zeros(0, np.float32)
        for source in cycle(self.sources):
            loop = source.get_loop() if len(self.sources) == 1 else apply_fades(source.get_loop())
            gain = (speech_power / (compute_mean_square(loop) or 1) / 10 ** (self.ratio_db / 10)) ** 0.5
            buffer = np.concatenate([buffer, loop * np.float32(gain)])
            while len(buffer) >= _BLOCK_SAMPLES:
                yield buffer[:_BLOCK_SAMPLES]
                buffer = buffer[_BLOCK_SAMPLES:]


@dataclass(frozen=True)
class Trip:
    """A drive in which the driver speaks `utterances` in order, with pauses. Audio is decoded only on demand.

    Levels are relative to the mean power of all utterances, so the background does not track the voice.
    """

    utterances: tuple[Utterance, ...]
    condition: str
    seed: int
    room: Room | None = None
    passenger: Passenger | None = None
    backgrounds: tuple[Playlist, ...] = ()

    @cached_property
    def turns(self) -> tuple[Turn, ...]:
        """The turns of both speakers, in order of their start."""
        return tuple(
            Turn(utterance, turn.start / RATE_HZ, (turn.start + len(turn.samples)) / RATE_HZ)
            for utterance, turn in self._iter_turns(1.0)
        )

    @property
    def driver_spans_s(self) -> list[tuple[float, float]]:
        """The (start_s, end_s) of each turn of the driver."""
        return [(turn.start_s, turn.end_s) for turn in self.turns if turn.utterance]

    @property
    def duration_s(self) -> float:
        """The duration of the recording in seconds."""
        return max((turn.end_s for turn in self.turns), default=0.0) + _END_PAUSE_SAMPLES / RATE_HZ

    def blocks(self) -> Iterator[Samples]:
        """Yield the recording at 16 kHz in blocks of 10 s, at the original speech le."""
        speech_power = self._measure_speech_power()
        rng = np.random.default_rng([self.seed, 1])
        noise_floor = np.float32((speech_power / 10 ** (_NOISE_FLOOR_DB / 10)) ** 0.5)
        backgrounds = [playlist.iter_blocks(speech_power) for playlist in self.backgrounds]
        for speech in self._render_speech(speech_power):
            block = speech + noise_floor * rng.standard_normal(len(speech), np.float32)
            for background in backgrounds:
                block += next(background)[: len(block)]
            yield block

    def _measure_speech_power(self) -> float:
        blocks = chain.from_iterable(utterance.read_blocks() for utterance in self.utterances)
        energy, sample_count = np.sum(
            [(0, 0), *((compute_mean_square(block) * len(block), len(block)) for block in blocks)], axis=0
        )
        return float(energy / sample_count) if energy else NOMINAL_SPEECH_POWER

    def _render_speech(self, speech_power: float) -> Iterator[Samples]:
        """Yield blocks of both speakers' reverberated speech."""
        buffer, buffer_start, end = np.zeros(0, np.float32), 0, 0
        for _, turn in self._iter_turns(speech_power):
            room = self.room if turn.is_driver or not self.passenger else self.passenger.seat
            reverberant = room.apply(np.pad(turn.samples, (0, round(room.rt60_s * RATE_HZ)))) if room else turn.samples
            offset = turn.start - buffer_start
            buffer = np.pad(buffer, (0, max(0, offset + len(reverberant) - len(buffer))))
            buffer[offset : offset + len(reverberant)] += reverberant
            end = max(end, turn.start + len(turn.samples))
            while turn.start - buffer_start >= _BLOCK_SAMPLES:
                yield buffer[:_BLOCK_SAMPLES]
                buffer, buffer_start = buffer[_BLOCK_SAMPLES:], buffer_start + _BLOCK_SAMPLES
        remainder = (
            np.pad(buffer, (0, _END_PAUSE_SAMPLES))[: end + _END_PAUSE_SAMPLES - buffer_start]
            if end
            else np.zeros(_END_PAUSE_SAMPLES, np.float32)
        )
        yield from (remainder[offset : offset + _BLOCK_SAMPLES] for offset in range(0, len(remainder), _BLOCK_SAMPLES))

    def _iter_turns(self, speech_power: float) -> Iterator[tuple[Utterance | None, TimedSpeech]]:
        rng = np.random.default_rng(self.seed)
        replies = self.passenger.iter_turns(speech_power, rng) if self.passenger else None
        previous = TimedSpeech(0, np.zeros(0, np.float32), True)
        for utterance in self.utterances:
            pauses_s = chain([np.exp(rng.uniform(*np.log(_PAUSE_RANGE_S)))], repeat(0.0))
            for segment, pause_s in zip(split_at_pauses(utterance.read_blocks()), pauses_s, strict=False):
                after_pause = previous.start + len(previous.samples) + round(pause_s * RATE_HZ)
                previous = TimedSpeech(
                    after_pause if previous.is_driver else draw_turn_start(previous, segment, rng), segment, True
                )
                yield utterance, previous
                while replies and rng.random() < (
                    _REPLY_PROBABILITY if previous.is_driver else _CONTINUATION_PROBABILITY
                ):
                    reply = next(replies)
                    after_breath = previous.start + len(previous.samples) + round(rng.uniform(0.2, 0.8) * RATE_HZ)
                    previous = TimedSpeech(
                        draw_turn_start(previous, reply, rng) if previous.is_driver else after_breath, reply, False
                    )
                    yield None, previous
