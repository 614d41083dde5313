"""Read a take's audio as the page uploads it, and encode it losslessly."""

import io
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np
import soundfile
from numpy.typing import NDArray

from sobervoice.errors import AudioError

MAX_TAKE_S = 300
_MIN_TAKE_S = 0.05
_MIN_RATE_HZ, _MAX_RATE_HZ = 8_000, 192_000
MAX_TAKE_BYTES = 2 * _MAX_RATE_HZ * MAX_TAKE_S


@dataclass(frozen=True)
class TakeAudio:
    """Hold mono 16-bit samples of shape (sample_count,), at the browser's sample rate."""

    pcm: NDArray[np.int16]
    rate_hz: int

    @classmethod
    def from_wav(cls, wav_file: BinaryIO) -> Self:
        """Read `wav_file`, and raise `AudioError` if its format or duration is not that of a take."""
        try:
            with soundfile.SoundFile(wav_file) as reader:
                _check_header(reader)
                return cls(reader.read(dtype="int16"), reader.samplerate)
        except soundfile.LibsndfileError as error:
            raise AudioError("The take is not a WAV file; record it again.") from error

    def encode_flac(self) -> bytes:
        """Return the samples as the content of a FLAC file."""
        flac_file = io.BytesIO()
        soundfile.write(flac_file, self.pcm, self.rate_hz, "PCM_16", format="FLAC")
        return flac_file.getvalue()


def _check_header(reader: soundfile.SoundFile) -> None:
    if reader.channels != 1 or reader.subtype != "PCM_16" or not _MIN_RATE_HZ <= reader.samplerate <= _MAX_RATE_HZ:
        raise AudioError(
            f"A take must be mono PCM_16 at {_MIN_RATE_HZ} to {_MAX_RATE_HZ} Hz, not {reader.channels}-channel "
            f"{reader.subtype} at {reader.samplerate} Hz; check the audio settings."
        )
    duration_s = reader.frames / reader.samplerate
    if not _MIN_TAKE_S <= duration_s <= MAX_TAKE_S:
        raise AudioError(f"A take must last {_MIN_TAKE_S} to {MAX_TAKE_S} s, not {duration_s:g} s; record it again.")
