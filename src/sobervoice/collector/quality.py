"""Check a take's quality while the participant can still repeat it."""

import numpy as np
from pydantic import BaseModel

from sobervoice.audio.loading import load_audio
from sobervoice.audio.quality import measure_clipped_share
from sobervoice.collector.protocol import Prompt
from sobervoice.collector.take_audio import TakeAudio
from sobervoice.features.cached_audio import CachedAudio

_FRAMES_PER_S = 40
_LEVEL_FLOOR_DB = -120.0  # keeps the level of digital silence finite
_SILENCE_THRESHOLD_DB = -80.0  # far below the quietest speech; the page uses the same threshold
_MIN_LEVEL_DB = -45.0  # leaves about 50 dB above the quantization noise of 16 bits
_MAX_CLIPPED_SHARE = 0.001  # unclipped speech has about 0.0001 of its samples that close to the peak
_MIN_ANSWER_S = 5.0
_MIN_S_PER_CHARACTER = 0.02  # under half of what a fast reader needs


class TakeQuality(BaseModel):
    """Hold a take's measurements. Field names are stored keys; do not rename them."""

    duration_s: float
    speech_s: float
    level_db: float  # the 95th percentile of frame power, in dBFS
    background_db: float  # the 5th percentile
    clipped_share: float
    problem: str | None  # the message of the first failed check


def check_take(audio: TakeAudio, prompt: Prompt) -> TakeQuality:
    """Measure `audio`, and check its level, its clipping, and that it has enough speech for `prompt`."""
    samples = audio.pcm / 2**15
    segments = CachedAudio.from_samples(load_audio(audio.pcm, audio.rate_hz)).find_speech_segments()
    speech_s = sum(segment.analysis.speech_s for segment in segments)
    frame_size = audio.rate_hz // _FRAMES_PER_S
    frame_powers = samples[: len(samples) // frame_size * frame_size].reshape(-1, frame_size).var(axis=1)
    background_db, level_db = 10 * np.log10(np.percentile(frame_powers, [5, 95]) + 10 ** (_LEVEL_FLOOR_DB / 10))
    # The measure is relative to the take's peak: a browser halves a clipped channel when it mixes in a silent one.
    clipped_share = measure_clipped_share(samples)
    min_speech_s = _MIN_ANSWER_S if prompt.kind == "question" else _MIN_S_PER_CHARACTER * len(prompt.text)
    return TakeQuality(
        duration_s=round(len(samples) / audio.rate_hz, 2),
        speech_s=round(speech_s, 2),
        level_db=round(level_db, 1),
        background_db=round(background_db, 1),
        clipped_share=round(clipped_share, 5),
        problem=_find_problem(level_db, clipped_share, speech_s, min_speech_s),
    )


def _find_problem(level_db: float, clipped_share: float, speech_s: float, min_speech_s: float) -> str | None:
    if level_db < _SILENCE_THRESHOLD_DB:
        return "The microphone gave no sound. Check that it is plugged in and not muted."
    if level_db < _MIN_LEVEL_DB:
        return "Too quiet. Move closer to the microphone, or turn its gain up."
    if not speech_s:
        return "No speech was found. Check that the right microphone is in use."
    if clipped_share > _MAX_CLIPPED_SHARE:
        return "Clipped. Turn the microphone's gain down, or move it further away."
    if speech_s < min_speech_s:
        return f"Too little speech: this prompt needs {min_speech_s:.1f} s. Stop only after the last word."
    return None
