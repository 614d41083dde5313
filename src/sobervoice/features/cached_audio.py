"""Define the interface of a feature set, and audio that computes each of its measurements only once."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Protocol

import numpy as np

from sobervoice.audio import analysis, segmenter
from sobervoice.audio.analysis import SpeechAnalysis
from sobervoice.audio.samples import Samples
from sobervoice.audio.segmenter import SegmentationConfig

# The keys are such as sex ("f" or "m"), age, bmi, drinking_habit, smoker and style. A missing trait has no key.
Traits = Mapping[str, str | float]
type CacheLookup = Callable[[str, Callable[[], bytes]], bytes]  # It returns a key's bytes, computing them on a miss.
Span = tuple[int, int]  # These are the index of the first sample, and one past the last.

FULL_SPAN: Span = (0, 2**31 - 1)

_DEFAULT_SEGMENTATION = SegmentationConfig()


class FeatureSet(Protocol):
    """Compute a fixed number of values from audio of any length. An implementation is small and picklable."""

    @property
    def key(self) -> str:
        """The name, settings and version, which change whenever the values do."""

    @property
    def names(self) -> Sequence[str]:
        """The name of each value."""

    def extract_features(self, audio: CachedAudio, /) -> Samples:
        """Return one finite float32 value for each name, for any `audio`, even if it is empty."""


class CachedAudio:
    """Hold a clip or a segment that is decoded only when a measurement is missing from the cache.

    Args:
        load: Returns the samples at 16 kHz. It is called at most once.
        traits: The speaker's traits.
        cache_lookup: Looks up a key for this audio in the disk cache. Without it, nothing is stored.
    """

    def __init__(
        self, load: Callable[[], Samples], traits: Traits | None = None, cache_lookup: CacheLookup | None = None
    ) -> None:
        self._load = cache(load)
        self._cache_lookup = cache_lookup
        self._slices: dict[Span, CachedAudio] = {}
        self.measurements: dict[str, Samples] = {}
        self.traits: Traits = traits or {}

    @classmethod
    def from_samples(cls, samples: Samples, traits: Traits | None = None) -> CachedAudio:
        """Wrap `samples` at 16 kHz, from a speaker with `traits`, without a disk cache."""
        return cls(lambda: samples, traits)

    @property
    def samples(self) -> Samples:
        """The samples at 16 kHz."""
        return self._load()

    @cached_property
    def analysis(self) -> SpeechAnalysis:
        """The speech analysis of all the samples."""
        values = self.get_or_compute(analysis.CACHE_KEY, lambda: analysis.analyse_speech(self.samples))
        return analysis.unpack_analysis(values)

    def get_features(self, features: FeatureSet) -> Samples:
        """Return the values of `features`, from the cache if it has them."""
        return self.get_or_compute(features.key, partial(features.extract_features, self))

    def get_or_compute(self, key: str, compute: Callable[[], Samples]) -> Samples:
        """Return the float32 values cached under `key`, calling `compute` on a miss."""
        if key not in self.measurements:
            if self._cache_lookup is None:
                self.measurements[key] = compute()
            else:
                data = self._cache_lookup(key, lambda: compute().tobytes())
                self.measurements[key] = np.frombuffer(data, np.float32)
        return self.measurements[key]

    def find_speech_spans(self, config: SegmentationConfig = _DEFAULT_SEGMENTATION) -> list[Span]:
        """Return the spans of the segments that `config` gives and that hold speech."""

        def compute_packed_spans() -> Samples:
            segments = segmenter.segment_audio([self.samples], config)
            spans = [(segment.start_index, segment.end_index) for segment in segments]
            if spans == [(0, len(self.samples))]:
                spans = [FULL_SPAN]  # The segment then shares the measurements of the whole clip.
            return np.array(spans, np.int32).ravel().view(np.float32)  # The cache holds float32 only.

        packed_spans = self.get_or_compute(f"spans/{segmenter.VERSION}/{config.cache_key}", compute_packed_spans)
        spans = [(start, end) for start, end in packed_spans.view(np.int32).reshape(-1, 2).tolist()]
        return [span for span in spans if self.get_slice(span).analysis.speech_s]

    def find_speech_segments(self, config: SegmentationConfig = _DEFAULT_SEGMENTATION) -> list[CachedAudio]:
        """Return the segments that `config` gives and that hold speech."""
        return [self.get_slice(span) for span in self.find_speech_spans(config)]

    def get_slice(self, span: Span) -> CachedAudio:
        """Return the samples in `span` as audio with its own cached measurements."""
        if span == FULL_SPAN:
            return self
        if span not in self._slices:
            # Neither closure refers to `self`, so the samples are freed without waiting for the garbage collector.
            load, cache_lookup = self._load, self._cache_lookup
            self._slices[span] = CachedAudio(
                lambda: load()[slice(*span)],
                self.traits,
                cache_lookup and (lambda key, compute: cache_lookup(f"{key}/{span}", compute)),
            )
        return self._slices[span]


def concatenate_features(features: Sequence[FeatureSet], audio: CachedAudio) -> Samples:
    """Return the values of every set in `features` for `audio`, in order."""
    return np.concatenate([audio.get_features(feature_set) for feature_set in features])
