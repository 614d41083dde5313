"""Synthesize speech-like audio with a source-filter model, fast enough for a corpus of many hours."""

import numpy as np

_VOWELS_HZ = ((730, 1090), (270, 2290), (530, 1840), (570, 840), (300, 870), (660, 1720), (490, 1350))
_SYLLABLE_COUNT = 21


class SyntheticVoice:
    """One speaker in one session. Pitch, syllable duration and pause rate increase with blood alcohol."""

    def __init__(self, speaker: int, is_female: bool, bac_permille: float, rate_hz: int, seed: int) -> None:
        """Draw the voice from the number `speaker`, and this session's syllables from `seed`."""
        speaker_rng = np.random.default_rng(speaker)
        self._rng = np.random.default_rng([speaker, seed])
        self._rate_hz = rate_hz
        self._pause_probability = 0.15 + 0.15 * bac_permille
        self._noise_floor = self._rng.normal(0, 12, 20 * rate_hz).astype(np.int16)
        pitch_hz = (200 if is_female else 115) * 2 ** ((speaker_rng.normal(0, 0.7) + 3 * bac_permille) / 12)
        length_s = 0.19 * speaker_rng.uniform(0.95, 1.05) * (1 + 0.35 * bac_permille)
        formant_scale = speaker_rng.uniform(0.96, 1.04) * (1.15 if is_female else 1)
        self._syllables = [
            self._synthesize_syllable(pitch_hz, length_s, formant_scale, _VOWELS_HZ[index % len(_VOWELS_HZ)])
            for index in range(_SYLLABLE_COUNT)
        ]

    def synthesize(self, duration_s: float) -> np.ndarray:
        """Return `duration_s` of int16 samples that start with silence. Every call returns different samples."""
        floor_start = self._rng.integers(len(self._noise_floor) // 2)
        samples = np.resize(self._noise_floor[floor_start:], round(duration_s * self._rate_hz))
        position = round(self._rng.uniform(0.2, 0.3) * self._rate_hz)
        while position + len(syllable := self._syllables[self._rng.integers(_SYLLABLE_COUNT)]) < len(samples):
            samples[position : position + len(syllable)] += syllable
            pause_s = self._rng.uniform(0.1, 0.25) if self._rng.random() < self._pause_probability else 0
            position += len(syllable) + round(pause_s * self._rate_hz)
        return samples

    def _synthesize_syllable(
        self, pitch_hz: float, length_s: float, formant_scale: float, vowel_hz: tuple[int, int]
    ) -> np.ndarray:
        rng, rate_hz = self._rng, self._rate_hz
        sample_count = round(0.8 * length_s * rng.uniform(0.7, 1.35) * rate_hz)
        glide = np.linspace(*rng.normal(0, 1.8, 2), sample_count)
        phase = np.cumsum(pitch_hz * 2 ** (glide / 12)) / rate_hz
        pulses = np.diff(np.floor(phase), prepend=0) + rng.normal(0, 0.002, sample_count)
        fft_size = 1 << sample_count.bit_length()
        frequencies_hz = np.fft.rfftfreq(fft_size, 1 / rate_hz) / formant_scale
        response = 1 / (1 + 1j * frequencies_hz / 400)
        for formant_hz, bandwidth_hz in zip((*vowel_hz, 2600, 3500), (90, 120, 170, 250), strict=True):
            response = (
                response * formant_hz**2 / (formant_hz**2 - frequencies_hz**2 + 1j * frequencies_hz * bandwidth_hz)
            )
        vowel = np.fft.irfft(np.fft.rfft(pulses, fft_size) * response)[:sample_count] * np.hanning(sample_count) ** 0.7
        fricative = np.diff(rng.normal(0, rng.uniform(0.02, 0.12), sample_count // 4 + 1)) * np.hanning(
            sample_count // 4
        )
        return (np.concatenate([fricative, vowel / vowel.std()]) * rng.uniform(900, 2200)).astype(np.int16)
