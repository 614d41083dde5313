"""Streaming detection: a reading after each speech segment, with old evidence decaying."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.dead_input import DeadInputDetector
from sobervoice.audio.samples import RATE_HZ, Samples, StreamResampler
from sobervoice.audio.segmenter import Segment, Segmenter
from sobervoice.detection.decay import HALF_LIFE_S, MAX_AGE_HALF_LIVES, TimeDecay
from sobervoice.detection.detector import Detector
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.profile import Profile
from sobervoice.detection.reading import Reading
from sobervoice.detection.reasons import convert_to_abstention
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.features.cached_audio import Traits
from sobervoice.io.files import PathLike

MAX_SEGMENTS = 2000  # About two hours of speech.

_SOURCE_NAME = "The stream"


class Monitor:
    """Detection on one person's audio stream. Push mono chunks of any size; each speech segment gives a reading.

    Use a monitor from one thread at a time. Monitors may share a detector.

    Args:
        detector: A detector or its directory; by default the built-in one.
        profile: The speaker's profile or its path. Only that speaker's speech then counts.
        sample_rate: The rate of the chunks, in Hz.
        traits: For a network that is conditioned on them.
        half_life_s: The age at which speech has half its weight.
        false_alarms: The share of hours in which a negative case may get `signs`; by default the detector's budget.

    Examples:
        >>> monitor = Monitor()
        >>> monitor.push(np.zeros(16_000)), monitor.finish()[0].reason_code
        ([], 'no_speech')
    """

    def __init__(
        self,
        detector: Detector | PathLike | None = None,
        *,
        profile: Profile | PathLike | EnrolledSpeaker | None = None,
        sample_rate: float = RATE_HZ,
        traits: Traits | None = None,
        half_life_s: float = HALF_LIFE_S,
        false_alarms: float | None = None,
    ) -> None:
        if not half_life_s > 0:
            raise SobervoiceError(f"half_life_s is {half_life_s}; give a number of seconds above 0.")
        self._detector = Detector.of(detector, false_alarms)
        self._speaker = profile if isinstance(profile, EnrolledSpeaker) else self._detector.load_speaker(profile)
        self._traits = traits
        self._half_life_s = half_life_s
        self._resampler = StreamResampler(sample_rate, _SOURCE_NAME)
        self._segmenter = Segmenter(self._detector.backend.segmentation)
        self._segments = self._speaker.build_table([])
        self._dead_input = DeadInputDetector()
        self._pending_byte = b""
        self._is_finished = False

    def push(self, chunk: NDArray[Any]) -> list[Reading]:
        """Add `chunk`, of integer or float samples, and return a reading for each segment that it completes.

        Ten seconds of digital silence give one `no_input` reading.

        Raises:
            AudioError: If `chunk` is not usable mono audio. The stream can continue afterwards.
        """
        samples = self._convert_chunk(chunk)
        readings = self._classify_new_segments(self._segmenter.push_samples(samples))
        readings += map(self._build_no_input_reading, self._dead_input.push_samples(samples))
        return sorted(readings, key=lambda reading: reading.time_s or 0.0)

    def push_pcm16(self, pcm: bytes) -> list[Reading]:
        """Like `push`, for little-endian 16-bit samples. `pcm` may end in the middle of a sample."""
        data = self._pending_byte + pcm
        sample_count = len(data) // 2
        readings = self.push(np.frombuffer(data, "<i2", sample_count))
        self._pending_byte = data[2 * sample_count :]
        return readings

    def finish(self) -> list[Reading]:
        """End the stream and return its last readings. A stream without speech gets one `no_speech` reading."""
        if self._is_finished:
            return []
        self._is_finished = True
        segments = self._segmenter.push_samples(self._resampler.flush()) + self._segmenter.flush()
        readings = self._classify_new_segments(segments)
        return readings if self._segments["speech_s"].any() else [self.summary()]

    def summary(self) -> Reading:
        """Return the reading that `detect` gives for all audio so far (up to two hours of speech), without decay.

        Its threshold is that of a single reading, so call it once, at the end.
        """
        reading = self._detector.classify_segments(self._segments, self._speaker)
        if reading.reason_code == "no_speech" and self._dead_input.is_dead and not self._dead_input.has_signal:
            reading = convert_to_abstention(reading, "no_input")
        return replace(reading, time_s=round(self._segmenter.received_sample_count / RATE_HZ, 2))

    def _build_no_input_reading(self, time_s: float) -> Reading:
        reading = self._detector.classify_segments(self._segments[:0], self._speaker)
        return replace(convert_to_abstention(reading, "no_input"), time_s=round(time_s, 2))

    def _convert_chunk(self, chunk: NDArray[Any]) -> Samples:
        if self._is_finished:
            raise SobervoiceError("This stream has finished; start a new Monitor.")
        block = np.asarray(chunk)
        # A short chunk shows neither which channel holds the speech nor which axis is time.
        if block.ndim != 1 and not (block.ndim == 2 and 1 in block.shape):
            raise AudioError(
                f"{_SOURCE_NAME}: a chunk of shape {block.shape} is not mono; push one channel, such as chunk[:, 0]."
            )
        return self._resampler.resample_block(block.ravel())

    def _classify_new_segments(self, segments: list[Segment]) -> list[Reading]:
        if not segments:
            return []
        readings = []
        for row in self._detector.tabulate_segments(segments, self._speaker, self._traits):
            self._segments = np.append(self._segments[1 - MAX_SEGMENTS :], row)
            if row["speech_s"]:
                now_s = float(row["time_s"])
                recent = self._segments[self._segments["time_s"] > now_s - MAX_AGE_HALF_LIVES * self._half_life_s]
                reading = self._detector.classify_segments(recent, self._speaker, TimeDecay(now_s, self._half_life_s))
                readings.append(replace(reading, time_s=round(now_s, 2)))
        return readings
