"""Implement `sobervoice mix`, which renders a recording in an acoustic condition."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile

from sobervoice.audio.loading import AudioSource, get_audio_name, load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.conditions import parse_condition
from sobervoice.errors import AudioError, get_named_entry
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import FileOutput

_COMMENT_TAG = "Made by sobervoice mix"  # identifies an earlier output, which may be overwritten
_PEAK = 0.89  # -1 dBFS
_LOSSY_PEAK = 0.7  # leaves headroom for a lossy decoder's overshoot
# In cobble noise the speech is near -50 dBFS, so the lossless formats use 24 bits.
_FORMATS = {
    ".wav": ("WAV", "PCM_24", _PEAK),
    ".flac": ("FLAC", "PCM_24", _PEAK),
    ".ogg": ("OGG", "OPUS", _LOSSY_PEAK),
    ".opus": ("OGG", "OPUS", _LOSSY_PEAK),
    ".mp3": ("MP3", "MPEG_LAYER_III", _LOSSY_PEAK),
}


def _is_mix_output(path: Path) -> bool:
    with suppress(OSError, soundfile.LibsndfileError), path.open("rb") as file, soundfile.SoundFile(file) as sound_file:
        return bool(sound_file.comment == _COMMENT_TAG)
    return False


_OUTPUT = FileOutput("mix", _is_mix_output)


def mix(
    audio: AudioSource,
    *,
    condition: str,
    out: PathLike | None = None,
    levels: str = "paper",
    sample_rate: float | None = None,
    channel: int | None = None,
    noise: PathLike | None = None,
    music: PathLike | None = None,
    talk: PathLike | None = None,
    seed: int = 0,
    notes: list[str] | None = None,
) -> Samples:
    """Mix speech with the backgrounds of a condition.

    Road noise is added at its mean SNR. The result is attenuated if it would clip.

    Args:
        audio: A path, an open binary file or an array.
        condition: A condition name, such as "highway", "office" or "city+music10+passenger".
        out: A .wav, .flac, .ogg, .opus or .mp3 file to write. Only an earlier output of `mix` is overwritten.
        levels: The table of mean SNRs, "paper" or "physical".
        sample_rate: The sample rate of `audio` in Hz, if it is an array.
        channel: The 1-based channel to use; by default, the one with the voice.
        noise: A directory of recordings that replace the generated road noise.
        music: A directory of songs.
        talk: A directory of other speakers' recordings, for a passenger and for talk radio.
        seed: The seed that selects the car, the room, the song and the talkers.
        notes: A list to which notes on skipped audio and skipped files are appended.

    Returns:
        The mixed audio at 16 kHz, as float32 of shape (sample_count,).

    Example:
        >>> mix(np.sin(np.arange(16_000) / 10), sample_rate=16_000, condition="office+city").shape
        (16000,)
    """
    container, encoding, peak = get_named_entry(
        _FORMATS, Path(out or "mix.wav").suffix.lower(), "file ending for --out"
    )
    parse_condition(condition)  # fails on an invalid name before the directories are scanned
    audio_name, cabin = get_audio_name(audio), Cabin(noise, music, seed, levels, talk).select_for_testing(())
    if out:
        _OUTPUT.check_target(out, [audio_name, *cabin.inputs])
    cabin_mix = cabin.draw_typical_mix(condition, Path(audio_name) if audio_name else None)
    if notes is not None:
        notes += cabin.notes
    samples = load_audio(audio, sample_rate, channel=channel, notes=notes)
    if not samples.any():
        raise AudioError(f"{audio_name or 'The audio'}: is silent, so its SNR is undefined; give speech.")
    mixed = cabin_mix.apply(samples) if cabin_mix else samples
    mixed = mixed * np.float32(min(1.0, peak / np.abs(mixed).max()))
    if out:
        encoded = BytesIO()
        with soundfile.SoundFile(encoded, "w", RATE_HZ, 1, encoding, format=container) as sound_file:
            sound_file.comment = _COMMENT_TAG
            sound_file.write(mixed)
        with _OUTPUT.stage_file(out) as staging_path:
            staging_path.write_bytes(encoded.getbuffer())
    return mixed
