"""Synthesize the noise inside a moving car. The presets are modelling choices, not measurements.

A loop is the inverse FFT of one spectrum, so it is periodic and takes a few milliseconds to generate.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.io.digests import derive_seed

type Spectrum = NDArray[np.complexfloating]

BANDS_HZ = (63, 125, 250, 500, 1000, 2000, 4000, 8000)
LOOP_SAMPLES = 2**17

_LOOP_S = LOOP_SAMPLES / RATE_HZ
_BIN_COUNT = LOOP_SAMPLES // 2 + 1
_CURVE_OCTAVES = np.linspace(np.log2(5), np.log2(RATE_HZ / 2), 400)
_THIRD_OCTAVE_WIDTH = 2 ** (1 / 6) - 2 ** (-1 / 6)
_ENGINE_DECIMATION = 4  # the engine's harmonics are below 2 kHz


@dataclass(frozen=True)
class RoadPreset:
    """The speed, spectrum and event statistics of one type of road."""

    speed_kmh: float
    third_octaves_db: tuple[float, ...]  # sound pressure level at BANDS_HZ
    rpm: tuple[float, float]
    impacts_per_s: tuple[float, float]
    impact_share: float  # of the power under 400 Hz
    rattle_share: float  # of the power between 1 and 4 kHz


PRESETS = {
    "city": RoadPreset(50, (70, 64, 58, 52, 46, 40, 34, 28), (1400, 2300), (2, 5), 0.1, 0.0),
    "highway": RoadPreset(120, (80, 74, 68, 62, 56, 50, 44, 38), (2200, 3600), (2, 5), 0.05, 0.0),
    "cobble": RoadPreset(30, (94, 77, 68, 53, 46, 36, 35, 30), (1300, 2100), (40, 80), 0.7, 0.3),
}


@dataclass(frozen=True, slots=True)
class RoadNoiseSource:
    """The noise of the synthetic car with the seed `car` on `road`."""

    road: str
    car: int

    @property
    def key(self) -> str:
        """A string that identifies the noise in cache keys."""
        return f"{self.road}/{self.car}"

    def get_loop(self) -> Samples:
        """Return the noise as a cached, read-only loop."""
        return generate_road_noise(self.road, self.car)


@lru_cache(maxsize=160)  # fits all cars of one cabin, in 80 MB
def generate_road_noise(road: str, car: int) -> Samples:
    """Return a read-only loop of `LOOP_SAMPLES` (about 8 s) of `road` noise at unit RMS.

    The seed `car` determines the body, fan and engine, which are the same on every road.
    """
    from scipy import fft

    preset = PRESETS[road]
    car_rng, road_rng = np.random.default_rng(derive_seed(car)), np.random.default_rng(derive_seed(car, road))
    cylinders = int(car_rng.choice([0, 3, 4, 4, 4, 4, 6]))  # 0 is an electric car
    wheelbase_m = car_rng.uniform(2.3, 3.0)
    levels_db = _add_fan_noise(_draw_road_levels_db(preset, car_rng), car_rng)

    density = 10 ** (levels_db / 10) / (_THIRD_OCTAVE_WIDTH * 2**_CURVE_OCTAVES)
    spectrum = _draw_excitation(preset, wheelbase_m, road_rng) * _interpolate_to_bins(np.sqrt(density / _LOOP_S / 2))
    if cylinders:
        engine = fft.rfft(_draw_engine_harmonics(cylinders, preset, levels_db, road_rng), norm="forward")
        spectrum[: len(engine)] += engine
    spectrum[0] = 0
    noise: Samples = fft.irfft(spectrum) * _draw_gain_modulation(road_rng)
    noise /= noise.std()
    noise.flags.writeable = False
    return noise


def _interpolate_to_bins(curve: Floats) -> Samples:
    return np.interp(np.arange(_BIN_COUNT), 2**_CURVE_OCTAVES * _LOOP_S, curve).astype(np.float32)


def _compute_gaussian_peak(centre_hz: float, width_octaves: float) -> Floats:
    curve: Floats = np.exp(-0.5 * ((_CURVE_OCTAVES - np.log2(centre_hz)) / width_octaves) ** 2)
    return curve


def _draw_road_levels_db(preset: RoadPreset, car_rng: Generator) -> Floats:
    """Return one car's third-octave levels in dB, whose mean over cars is the spectrum of `preset`."""
    knots = np.arange(4.0, 14.0, 1.5)
    body = np.interp(_CURVE_OCTAVES, knots, car_rng.uniform(-3, 3, len(knots)))
    tilt = car_rng.uniform(-0.7, 0.7) * (_CURVE_OCTAVES - np.log2(250))
    resonances = np.max(
        [
            car_rng.uniform(3, 8) * _compute_gaussian_peak(2 ** car_rng.uniform(np.log2(35), np.log2(120)), 0.09)
            for _ in range(car_rng.integers(2, 4))
        ],
        axis=0,
    )
    tyre_cavity = car_rng.uniform(2, 7) * _compute_gaussian_peak(car_rng.uniform(200, 250), 0.06)
    tread = car_rng.uniform(-2, 3.5) * _compute_gaussian_peak(car_rng.uniform(800, 1200), 0.4)
    wind = (
        car_rng.uniform(-2.5, 3.5) * _compute_gaussian_peak(car_rng.uniform(1200, 2600), 1.1) * (preset.speed_kmh > 100)
    )
    peak_compensation = 1.3 * _compute_gaussian_peak(70, 0.8) + 1.0 * _compute_gaussian_peak(230, 0.4)
    infrasound = -24 * np.maximum(0, np.log2(20) - _CURVE_OCTAVES)
    mean = np.interp(_CURVE_OCTAVES, np.log2(BANDS_HZ), preset.third_octaves_db)
    levels: Floats = mean + body + tilt + resonances + tyre_cavity + tread + wind - peak_compensation + infrasound
    return levels


def _add_fan_noise(levels_db: Floats, car_rng: Generator) -> Floats:
    """Add fan noise, which ranges from inaudible to above the road noise in the top octaves."""
    fan_db = car_rng.uniform(12, 38) - car_rng.uniform(1.5, 3.5) * np.abs(_CURVE_OCTAVES - np.log2(500))
    total_db: Floats = 10 * np.log10(10 ** (levels_db / 10) + 10 ** (fan_db / 10))
    return total_db


def _draw_excitation(preset: RoadPreset, wheelbase_m: float, road_rng: Generator) -> Spectrum:
    """Return a spectrum with unit power per bin, divided between stationary noise, impacts and rattles."""
    steady = road_rng.standard_normal(2 * _BIN_COUNT, np.float32).view(np.complex64) * np.float32(0.5**0.5)
    hz = 2**_CURVE_OCTAVES
    impact_share = preset.impact_share / (1 + (hz / 400) ** 4)
    rattle_share = preset.rattle_share / (1 + (1000 / hz) ** 8) / (1 + (hz / 4000) ** 8)
    spectrum: Spectrum = steady * _interpolate_to_bins(np.sqrt(1 - impact_share - rattle_share))
    spectrum += _compute_unit_spectrum(_draw_impacts(preset, wheelbase_m, road_rng)) * _interpolate_to_bins(
        np.sqrt(impact_share)
    )
    if preset.rattle_share:
        spectrum += _compute_unit_spectrum(_draw_rattles(road_rng)) * _interpolate_to_bins(np.sqrt(rattle_share))
    return spectrum


def _compute_unit_spectrum(events: Samples) -> Spectrum:
    from scipy import fft

    spectrum: Spectrum = fft.rfft(events / events.std(), norm="ortho")
    return spectrum


def _draw_impacts(preset: RoadPreset, wheelbase_m: float, road_rng: Generator) -> Samples:
    count = round(road_rng.uniform(*preset.impacts_per_s) * _LOOP_S)
    front = np.zeros(LOOP_SAMPLES, np.float32)
    front[road_rng.integers(LOOP_SAMPLES, size=count)] = road_rng.laplace(size=count)
    rear_delay = round(wheelbase_m / (preset.speed_kmh / 3.6) * RATE_HZ)
    return front + np.float32(0.8) * np.roll(front, rear_delay)


def _draw_rattles(road_rng: Generator) -> Samples:
    length = RATE_HZ // 25
    decay = np.exp(-np.arange(length) / (RATE_HZ * road_rng.uniform(0.004, 0.012)))
    rattles = np.zeros(LOOP_SAMPLES, np.float32)
    for start in road_rng.integers(LOOP_SAMPLES - length, size=round(road_rng.uniform(2, 6) * _LOOP_S)):
        rattles[start : start + length] += road_rng.uniform(0.3, 1) * decay * road_rng.standard_normal(length)
    return rattles


def _draw_engine_harmonics(cylinders: int, preset: RoadPreset, levels_db: Floats, road_rng: Generator) -> Samples:
    """Return harmonics of the firing rate, each slightly below its band's level and drifting by a few percent."""
    firing_hz = road_rng.uniform(*preset.rpm) / 60 * cylinders / 2
    cycles = round(firing_hz * _LOOP_S)
    loop_phase = np.linspace(0, 2 * np.pi, LOOP_SAMPLES // _ENGINE_DECIMATION, endpoint=False)
    phase = cycles * (loop_phase + road_rng.uniform(0.01, 0.05) * np.sin(loop_phase + road_rng.uniform(0, 2 * np.pi)))
    wrapped = (phase % (2 * np.pi)).astype(np.float32)
    prominence_db = road_rng.uniform(-8, 0)
    engine = np.zeros(len(loop_phase), np.float32)
    for order in range(1, road_rng.integers(4, 9) + 1):
        band_db = np.interp(np.log2(order * firing_hz), _CURVE_OCTAVES, levels_db)
        level_db = band_db + prominence_db + road_rng.uniform(-3, 3) - 0.7 * (order - 1)
        engine += float(2**0.5 * 10 ** (level_db / 20)) * np.sin(order * wrapped + road_rng.uniform(0, 2 * np.pi))
    return engine


def _draw_gain_modulation(road_rng: Generator) -> Samples:
    """Return a slow gain modulation of 1 to 2 dB, for changes of surface and wind gusts."""
    loop_phase = np.arange(LOOP_SAMPLES, dtype=np.float32) * np.float32(2 * np.pi / LOOP_SAMPLES)
    gain = np.ones(LOOP_SAMPLES, np.float32)
    for cycles in (int(road_rng.integers(1, 4)), int(road_rng.integers(4, 12))):
        gain += road_rng.uniform(0.02, 0.12) * np.sin(cycles * loop_phase + road_rng.uniform(0, 2 * np.pi))
    return gain
