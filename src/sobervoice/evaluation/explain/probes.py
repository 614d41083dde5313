"""Probes, which attribute a recording's score to feature families. Each kind of detector has its own probe."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import fft

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.detection.profile import Profile
from sobervoice.evaluation.explain.families import BAND_FAMILIES, BAND_LIMITS_HZ, get_feature_family
from sobervoice.features.cached_audio import CachedAudio, Traits, concatenate_features
from sobervoice.models.linear import LinearModel

_STOPBAND_GAIN = 0.1  # -20 dB. A silent band would be far outside the training distribution.
_TRANSITION_WIDTH = 0.06  # On each side of a band limit, relative to its frequency.
_PADDING_SAMPLE_COUNT = RATE_HZ // 10  # Zero padding keeps the filter's response from wrapping around.


class Attribution(NamedTuple):
    """A recording's `score`, and the `contributions` of the feature families to it."""

    score: float
    contributions: Mapping[str, float]


@dataclass(frozen=True)
class Scorer:
    """A detector bound to one speaker's profile, and called through its public interface."""

    detector: Detector
    profile: Profile | None = None

    def __call__(self, samples: Samples, traits: Traits) -> float:
        """Return the score of `samples` at 16 kHz, or NaN if the detector gives none."""
        score = self.detector.detect(samples, RATE_HZ, profile=self.profile, traits=traits).score
        return np.nan if score is None else score


@dataclass(frozen=True)
class WeightProbe:
    """The probe for linear models on named features."""

    description: ClassVar[str] = (
        "The model is linear in named features, so its output is an exact sum of one part for each family."
    )
    unit: ClassVar[str] = "the model's uncalibrated output"

    model: LinearModel
    segmentation: SegmentationConfig

    @cached_property
    def features(self) -> pd.DataFrame:
        """Each `feature`, its `family`, and its `weight`: the change in the output per standard deviation."""
        names = [name for feature_set in self.model.features.values() for name in feature_set.names]
        weights = self.model.weights[:, 0] * self.model.feature_range.standard_deviation
        families = list(map(get_feature_family, names))
        return pd.DataFrame({"feature": names, "family": families, "weight": weights.astype(float)})

    def __call__(self, audio: CachedAudio, scorer: Scorer) -> Attribution:
        """Return each family's sum of weight times centred feature, averaged over the speech in `audio`."""
        model, segments = self.model, audio.find_speech_segments(self.segmentation)
        if not segments:
            return Attribution(np.nan, {})
        values = np.array([concatenate_features(list(model.features.values()), segment) for segment in segments])
        if model.clip_to_range:
            values = np.clip(values, *model.feature_range)
        mean = np.average(values, axis=0, weights=[segment.analysis.speech_s for segment in segments])
        terms = (mean - model.centre) * model.weights[:, 0]
        codes, families = pd.factorize(self.features["family"])
        return Attribution(float(terms.sum()), dict(zip(families, np.bincount(codes, terms).tolist(), strict=True)))


class MarkerProbe:
    """The probe for the built-in detector."""

    description = (
        "The built-in detector compares markers of the voice with the speaker's profile. Each marker's part is its "
        "z-score, positive in the direction that studies tie to alcohol."
    )
    unit = "z-scores"

    def __call__(self, audio: CachedAudio, scorer: Scorer) -> Attribution:
        """Return each marker's z-score in `audio`, against the profile of `scorer`."""
        reading = scorer.detector.detect(audio.samples, RATE_HZ, profile=scorer.profile)
        z_scores = {marker.name: marker.deviations for marker in reading.markers or () if marker.deviations is not None}
        return Attribution(np.nan if reading.score is None else reading.score, z_scores)


class BandProbe:
    """The probe for encoders and networks, whose features have no names."""

    description = (
        "This detector's features have no names, so its families are bands of the spectrum. A band's part is how far "
        "the score falls when the band is turned down by 20 dB."
    )
    unit = "the score"

    def __call__(self, audio: CachedAudio, scorer: Scorer) -> Attribution:
        """Return the decrease in the score from `scorer` when each band of `audio` is attenuated."""
        samples = audio.samples
        fft_size = fft.next_fast_len(len(samples) + _PADDING_SAMPLE_COUNT, real=True)
        spectrum, frequencies_hz = fft.rfft(samples, fft_size), fft.rfftfreq(fft_size, 1 / RATE_HZ)
        transition = (1 - _TRANSITION_WIDTH, 1 + _TRANSITION_WIDTH)
        high_passes = [np.interp(frequencies_hz, np.multiply(limit, transition), (0, 1)) for limit in BAND_LIMITS_HZ]
        band_passes = -np.diff(high_passes, axis=0, prepend=1, append=0)
        score, contributions = scorer(samples, audio.traits), {}
        for family, band_pass in zip(BAND_FAMILIES, band_passes, strict=True):
            filtered = fft.irfft(spectrum * (1 - (1 - _STOPBAND_GAIN) * band_pass), fft_size)[: len(samples)]
            contributions[family] = score - scorer(filtered.astype(np.float32), audio.traits)
        return Attribution(score, contributions)


Probe = WeightProbe | MarkerProbe | BandProbe


def create_probe(detector: Detector) -> Probe:
    """Return the probe that suits the model of `detector`."""
    if not isinstance(detector.backend, TrainedBackend):
        return MarkerProbe()
    model = detector.backend.model
    if isinstance(model, LinearModel) and "encoder" not in model.features:
        return WeightProbe(model, detector.backend.segmentation)
    return BandProbe()
