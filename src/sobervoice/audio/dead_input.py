"""Tell a dead input from a silent speaker."""

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples

DEAD_INPUT_TIMEOUT_S = 10.0

_WINDOW_SAMPLES = RATE_HZ // 10
_MAX_DEAD_RANGE = 3 / 2**15  # A muted converter may still toggle by one 16-bit step in each direction.


class DeadInputDetector:
    """Detect a stream that stays at digital silence or at a constant level, independently of its block sizes.

    A live microphone always has more noise than that, unless a noise gate mutes its pauses.
    """

    def __init__(self, timeout_s: float = DEAD_INPUT_TIMEOUT_S) -> None:
        self._timeout_samples = round(timeout_s * RATE_HZ)
        self._pending = np.zeros(0, np.float32)
        self._window_end_index = 0
        self._dead_sample_count = 0
        self.has_signal = False  # Whether the input has ever been live.

    @property
    def is_dead(self) -> bool:
        """Whether the input has been dead for at least the timeout, up to now."""
        return self._dead_sample_count >= self._timeout_samples

    def push_samples(self, samples: Samples) -> list[float]:
        """Append `samples` at 16 kHz, and return the stream time in seconds of each timeout that they complete.

        An unbroken dead stretch gives one time, however long it lasts.
        """
        self._pending = np.concatenate([self._pending, samples])
        sample_count = len(self._pending) // _WINDOW_SAMPLES * _WINDOW_SAMPLES
        if not sample_count:
            return []
        windows = self._pending[:sample_count].reshape(-1, _WINDOW_SAMPLES)
        self._pending = self._pending[sample_count:].copy()
        timeout_times_s = []
        for sample_range in np.ptp(windows, axis=1).tolist():
            was_dead, is_live = self.is_dead, sample_range > _MAX_DEAD_RANGE
            self._window_end_index += _WINDOW_SAMPLES
            self._dead_sample_count = 0 if is_live else self._dead_sample_count + _WINDOW_SAMPLES
            self.has_signal |= is_live
            if self.is_dead and not was_dead:
                timeout_times_s.append(self._window_end_index / RATE_HZ)
        return timeout_times_s
