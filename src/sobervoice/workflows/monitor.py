"""`sobervoice monitor`: streaming readings from a file, standard input or a microphone."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import cast

from sobervoice.audio.channel_selection import SeveralVoicesError
from sobervoice.audio.loading import (
    AudioSource,
    buffer_if_pipe,
    get_audio_name,
    is_pipe,
    read_audio_blocks,
    validate_channel,
)
from sobervoice.audio.microphone import query_microphone_rate_hz, read_microphone_blocks
from sobervoice.audio.pipe import read_pipe_blocks
from sobervoice.audio.samples import Samples, validate_sample_rate
from sobervoice.detection.detector import Detector
from sobervoice.detection.monitor import Monitor
from sobervoice.detection.profile import Profile
from sobervoice.detection.reading import Reading
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.features.cached_audio import Traits
from sobervoice.io.files import PathLike


def monitor(
    source: AudioSource | None = None,
    *,
    microphone: bool = False,
    detector: Detector | PathLike | None = None,
    profile: Profile | PathLike | None = None,
    sample_rate: float | None = None,
    traits: Traits | None = None,
    channel: int | None = None,
    false_alarms: float | None = None,
    verify_speaker: bool = True,
) -> Iterator[Reading]:
    """Yield a reading after each segment of speech, from all the speech so far.

    Args:
        source: A path, an open binary file, an array, or "-" for standard input. That may bring a recording
            in any format, or 16-bit mono PCM without a header.
        microphone: Listen to the default microphone in place of a source.
        detector: A detector or its directory; by default the built-in one.
        profile: The speaker's profile or its file.
        sample_rate: In Hz. An array needs it. PCM defaults to 16 kHz, and the microphone to its own rate.
        traits: For a network that is conditioned on them.
        channel: The channel to use, counted from 1; by default the one with speech, or with the enrolled speaker.
        false_alarms: The share of hours in which a negative case may get `signs`; by default the detector's budget.
        verify_speaker: False treats every voice as the enrolled speaker's.

    Examples:
        >>> [reading.verdict for reading in monitor([0.0] * 16_000, sample_rate=16_000)]
        ['cannot_tell']
    """
    if microphone == (source is not None):
        raise SobervoiceError("Give one source to monitor: a file, - for standard input, or --mic.")
    validate_channel(channel)
    if sample_rate is not None:
        validate_sample_rate(sample_rate, "The audio")
    resolved_detector = Detector.of(detector, false_alarms, verify_speaker=verify_speaker)
    stream_monitor = Monitor(resolved_detector, profile=profile, traits=traits)
    notes: list[str] = []
    if source is None:
        blocks = read_microphone_blocks(sample_rate or query_microphone_rate_hz(), channel or 1, notes)
        return _generate_readings(stream_monitor, blocks, None, notes)

    def select_target_channel(audio: AudioSource) -> int | None:
        return resolved_detector.measure_recording(
            audio, resolved_detector.load_speaker(profile), sample_rate, traits
        ).channel

    name = None if isinstance(source, str) and source == "-" else get_audio_name(source)
    return _generate_readings(
        stream_monitor, _read_source_blocks(source, sample_rate, channel, notes, select_target_channel), name, notes
    )


def _read_source_blocks(
    source: AudioSource,
    sample_rate: float | None,
    channel: int | None,
    notes: list[str],
    select_target_channel: Callable[[AudioSource], int | None],
) -> Iterator[Samples]:
    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise AudioError("Nothing is piped to standard input; pipe a recording or 16-bit PCM in, or use --mic.")
        yield from read_pipe_blocks(cast(BufferedReader, sys.stdin.buffer), sample_rate, channel, notes)
    elif (name := get_audio_name(source)) and is_pipe(name):
        with Path(name).open("rb") as pipe:
            yield from read_pipe_blocks(pipe, sample_rate, channel, notes)
    else:
        source = buffer_if_pipe(source)
        try:
            yield from read_audio_blocks(source, sample_rate, channel=channel, notes=notes)
        except SeveralVoicesError:  # It is raised before the first block.
            yield from read_audio_blocks(source, sample_rate, channel=select_target_channel(source), notes=notes)


def _generate_readings(
    stream_monitor: Monitor, blocks: Iterable[Samples], name: str | None, notes: list[str]
) -> Iterator[Reading]:
    def add_source(reading: Reading) -> Reading:
        return replace(reading, file=name, notes=(*reading.notes, *notes))

    for block in blocks:
        yield from map(add_source, stream_monitor.push(block))
    yield from map(add_source, stream_monitor.finish())
