"""Record from the default microphone through PortAudio."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Any

import numpy as np

from sobervoice.audio.samples import Samples, StreamResampler
from sobervoice.errors import AudioError, require_extra

_BLOCKS_PER_S = 25
_MAX_BACKLOG_S = 120  # The first utterance may have to wait for a model to load.
_READ_TIMEOUT_S = 10
_PIPE_HINT = "or pipe 16-bit mono PCM into: sobervoice monitor -"


def query_microphone_rate_hz() -> float:
    """Return the default sample rate of the default input device."""
    sounddevice = _import_sounddevice()
    try:
        return float(sounddevice.query_devices(kind="input")["default_samplerate"])
    except (sounddevice.PortAudioError, ValueError, OSError) as error:
        raise AudioError(f"No microphone was found; connect one, {_PIPE_HINT}") from error


def read_microphone_blocks(rate_hz: float, channel: int, notes: list[str]) -> Iterator[Samples]:
    """Record `channel`, counted from 1, at `rate_hz`, and yield it in blocks at 16 kHz.

    Once the system has dropped input, `notes` holds a sentence that says so.
    """
    sounddevice, resampler = _import_sounddevice(), StreamResampler(rate_hz, "The microphone")
    queue: Queue[tuple[bytes, bool]] = Queue(_MAX_BACKLOG_S * _BLOCKS_PER_S)

    def enqueue_block(block: bytes, _frame_count: int, _time: object, status: Any) -> None:
        with suppress(Full):
            queue.put_nowait((bytes(block), bool(status)))  # `status` is true after an overflow or underflow.

    settings = {"samplerate": rate_hz, "blocksize": int(rate_hz // _BLOCKS_PER_S), "dtype": "int16"}
    frame_count = dropout_count = 0
    try:
        with sounddevice.RawInputStream(channels=channel, callback=enqueue_block, **settings):
            while not queue.full():
                data, follows_dropout = queue.get(timeout=_READ_TIMEOUT_S)
                if follows_dropout:
                    dropout_count += 1
                    notes[:] = [
                        f"The microphone lost input {dropout_count} time(s), last at {frame_count / rate_hz:.1f} s; "
                        "the computer may be too busy."
                    ]
                samples = np.frombuffer(data, np.int16)[channel - 1 :: channel]
                frame_count += len(samples)
                yield resampler.resample_block(samples)
    except (sounddevice.PortAudioError, ValueError, OverflowError, OSError) as error:
        raise AudioError(
            f"The microphone cannot record channel {channel} at {rate_hz:g} Hz ({_format_error(error)}); "
            f"check it, {_PIPE_HINT}"
        ) from error
    except Empty as error:
        raise AudioError("The microphone has stopped sending audio; check that it is connected.") from error
    raise AudioError(f"Scoring fell {_MAX_BACKLOG_S} s behind the microphone; use a faster detector.")


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise AudioError(
            f"The microphone needs the PortAudio library; install it (apt install libportaudio2), {_PIPE_HINT}"
        ) from error
    except ImportError as error:
        require_extra("microphone", "The microphone")
        raise AudioError(
            f"sounddevice cannot be imported ({_format_error(error)}); reinstall it, {_PIPE_HINT}"
        ) from error
    except Exception as error:  # The import initialises PortAudio, so `PortAudioError` is not yet available by name.
        raise AudioError(
            f"PortAudio cannot start ({_format_error(error)}); check that the sound server is running, {_PIPE_HINT}"
        ) from error
    return sounddevice


def _format_error(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
