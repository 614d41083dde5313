"""Generate random training scenes: speech in a room or car, with noise and music, through a random microphone."""

import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft, ndimage

from scripts import open_data
from scripts.speech_networks import synthesis
from scripts.speech_networks.targets import BAND_POWER, CONTOUR_HOP, SEMITONES, SPOKEN, VOWEL_POWER, extract_contours
from scripts.speech_networks.time_stretch import stretch_time
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.conditions import MEAN_SNR_DB, ROADS
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.data.cabin.rooms import Room, generate_impulse_response

SCENE_FRAMES = 480
SCENE_SAMPLES = SCENE_FRAMES * CONTOUR_HOP
MAX_SNR_DB = 30.0
MAX_C50_DB = 20.0

_FFT_SIZE = 96_000
_BIN_HZ = fft.rfftfreq(_FFT_SIZE, 1 / RATE_HZ)
_BIN_OCTAVES = np.log2(_BIN_HZ + 20)
_FIRST_CAR_SEED = 10**6  # Studies derive their car seeds from digests, so these do not occur there.


class Scene(NamedTuple):
    """A mixture and its targets.

    Attributes:
        samples: The mixture, of shape (SCENE_SAMPLES,).
        contours: The contours of the clean speech, of shape (SCENE_FRAMES, 5).
        snr_db: The SNR from 250 to 3,500 Hz during speech.
        c50_db: The clarity: the energy ratio of the first 50 ms of the impulse response to the rest.
    """

    samples: Samples
    contours: Samples
    snr_db: float
    c50_db: float


class SpeechClip(NamedTuple):
    """A recording at one playback `speed`, which simulates another speaker, with its contours and speaking rate."""

    samples: Samples
    contours: Samples
    session: str
    speed: float
    log_seconds_per_letter: float


class SceneGenerator:
    """A seeded source of scenes from the training speakers, music and noise."""

    def __init__(self, data_directory: Path, seed: int) -> None:
        """Load the training recordings from `data_directory`, and synthesize music and road noise from `seed`."""
        rng = self._rng = np.random.default_rng(seed)
        self._speech: list[tuple[Samples, Samples]] = []
        self._singing = []
        self.clips: list[SpeechClip] = []
        self._calibration_speakers = {row["speaker"] for row in open_data.list_calibration_speech_rows(data_directory)}
        for row in open_data.list_training_speech_rows(data_directory):
            clip = load_audio(data_directory / row["path"])
            for speed in (1.0, rng.uniform(0.78, 0.95), rng.uniform(1.05, 1.4)):
                self._add_speech(_perturb_speed(clip, speed), row, speed)
        tracks, self._ambient = (
            [
                load_audio(data_directory / row["path"])
                for row in open_data.list_sound_rows(data_directory, subdirectory, held_out=False)
            ]
            for subdirectory in ("music", "ambient")
        )
        self._tracks = [_perturb_speed(track, speed) for track in tracks for speed in np.geomspace(0.6, 1.5, 9)]
        self._instrumentals = [synthesis.synthesize_instrumental(rng) for _ in range(250)]
        self._cars = {road: [generate_road_noise(road, _FIRST_CAR_SEED + car) for car in range(40)] for road in ROADS}
        self._hiss = rng.standard_normal(8 * SCENE_SAMPLES, np.float32)

    def _add_speech(self, samples: Samples, row: open_data.Row, speed: float) -> None:
        contours, random_value = extract_contours(samples), self._rng.random()
        if (contours[:, SEMITONES] > 0).sum() < 20:
            return
        if random_value < 0.12:
            self._singing.append(synthesis.synthesize_singing(samples[: 500 * CONTOUR_HOP], contours[:499], self._rng))
        elif random_value < 0.24:
            shift = self._rng.uniform(-4, 7)
            samples = synthesis.resynthesize_speech(samples, contours, shift)
            pitch, contours = contours[:, SEMITONES], extract_contours(samples)
            contours[:, SEMITONES] = np.where(pitch > 0, pitch + shift, 0)
        level = np.sqrt(
            np.average(contours[:, BAND_POWER], weights=contours[:, SPOKEN] + 1e-9) / 49_000
        )  # 49,000 is the power gain of the Hann window.
        contours[:, [VOWEL_POWER, BAND_POWER]] /= level**2 * 49_000
        samples, letter_count = (samples / level).astype(np.float16), len(row["text"].replace(" ", ""))
        self._speech += [(samples, contours)] * (1 if "session" in row else 2)
        log_seconds_per_letter = np.log(contours[:, SPOKEN].sum() * CONTOUR_HOP / RATE_HZ / letter_count)
        if row["speaker"] not in self._calibration_speakers:
            self.clips.append(
                SpeechClip(samples, contours, row.get("session", row["speaker"]), speed, log_seconds_per_letter)
            )

    def draw_scene(self, *, hard_negatives: bool = False) -> Scene:
        """Return a random scene. With `hard_negatives`, some are speech mixed into music like a song."""
        rng = self._rng
        if hard_negatives and rng.random() < 0.22:
            return Scene(self._draw_hard_negative(), np.zeros((SCENE_FRAMES, 5), np.float32), 0.0, MAX_C50_DB)
        silence = np.zeros(SCENE_SAMPLES), np.zeros((SCENE_FRAMES, 5), np.float32)
        scene = self._mix_scene(*(self._draw_speech() if rng.random() < 0.8 else silence), compressor_probability=0.12)
        if rng.random() < 0.15:  # Simulate the start or end of a recording with digital silence.
            silent_frame_count = rng.integers(SCENE_FRAMES // 2)
            silenced = (
                slice(0, silent_frame_count)
                if rng.random() < 0.5
                else slice(SCENE_FRAMES - silent_frame_count, SCENE_FRAMES)
            )
            scene.samples[silenced.start * CONTOUR_HOP : silenced.stop * CONTOUR_HOP], scene.contours[silenced] = 0, 0
        return scene

    def draw_stretched_pair(self, clip: SpeechClip, log_stretch: float, seed: int) -> tuple[Samples, Samples]:
        """Return an excerpt of `clip` stretched by `exp(log_stretch)`, clean and in the acoustics of `seed`."""
        rng, speech_frames = self._rng, np.flatnonzero(clip.contours[:, SPOKEN])
        first = max(
            0, rng.integers(speech_frames[0], max(speech_frames[0] + 1, speech_frames[-1] - 250)) - rng.integers(5, 25)
        )
        contours = clip.contours[first : first + int(SCENE_FRAMES / np.exp(log_stretch))]
        voice, contours = stretch_time(
            clip.samples[first * CONTOUR_HOP : (first + len(contours)) * CONTOUR_HOP], contours, log_stretch, rng
        )
        voice, contours = (
            np.pad(voice, (0, SCENE_SAMPLES - len(voice))),
            np.pad(contours, ((0, SCENE_FRAMES - len(contours)), (0, 0))),
        )
        seeded_generator = copy.copy(self)
        seeded_generator._rng = np.random.default_rng(seed)
        return voice, seeded_generator._mix_scene(voice, contours, compressor_probability=0.25).samples

    def _mix_scene(self, voice: Samples, contours: Samples, compressor_probability: float) -> Scene:
        rng, speech_frames = self._rng, contours[:, SPOKEN] > 0
        spectrum, c50_db = fft.rfft(voice.astype(np.float32), _FFT_SIZE), MAX_C50_DB
        if rng.random() < 0.4:
            response = self._draw_impulse_response()
            spectrum *= fft.rfft(response, _FFT_SIZE)
            late_energy = np.square(response[RATE_HZ // 20 :]).sum()
            c50_db = min(MAX_C50_DB, 10 * np.log10((1 - late_energy) / (late_energy + 1e-9)))
        background = fft.rfft(
            self._draw_background(np.mean(voice**2) or 1.0, is_speechless=not speech_frames.any()), _FFT_SIZE
        )
        band = (_BIN_HZ > 250) & (_BIN_HZ < 3500)
        voice_power = np.sum(np.abs(spectrum[band]) ** 2) / max(speech_frames.mean(), 0.01)
        recording_noise = (
            np.quantile(contours[contours[:, BAND_POWER] > 0, BAND_POWER], 0.05) if speech_frames.any() else 0.0
        )
        snr_db = -10 * np.log10(
            np.sum(np.abs(background[band]) ** 2) / (voice_power + 1e-9) + min(recording_noise, 0.01) + 1e-9
        )
        samples = self._apply_recording_effects(
            fft.irfft((spectrum + background) * self._draw_frequency_response(4), _FFT_SIZE)[:SCENE_SAMPLES],
            compressor_probability,
        )
        return Scene(samples, contours, float(np.clip(snr_db, -15, MAX_SNR_DB)), c50_db)

    def _draw_speech(self) -> tuple[Samples, Samples]:
        """Return concatenated clips, with or without their leading and trailing silence, and their contours."""
        rng, sample_parts, contour_parts = self._rng, [], []
        while sum(map(len, contour_parts)) < 2 * SCENE_FRAMES:
            samples, contours = self._speech[rng.integers(len(self._speech))]
            speech_frames = np.flatnonzero(contours[:, SPOKEN])
            first, last = (speech_frames[0] + 3, speech_frames[-1] - 3) if rng.random() < 0.4 else (0, len(contours))
            gap = rng.integers(20, 150) * (first > 0 or rng.random() < 0.4)
            sample_parts += [samples[first * CONTOUR_HOP : last * CONTOUR_HOP], np.zeros(gap * CONTOUR_HOP, np.float16)]
            contour_parts += [contours[first:last], np.zeros((gap, 5), np.float32)]
        # Start inside the first clip, so that the analysis crops have one pitch and level.
        start = rng.integers(max(1, min(len(contour_parts[0]) - 150, sum(map(len, contour_parts)) - SCENE_FRAMES)))
        contours = np.concatenate(contour_parts)[start : start + SCENE_FRAMES]
        return np.concatenate(sample_parts)[start * CONTOUR_HOP : start * CONTOUR_HOP + SCENE_SAMPLES].astype(
            np.float32
        ), contours

    def _draw_background(self, voice_power: float, *, is_speechless: bool) -> Samples:
        rng = self._rng

        def scale_to_snr(sound: Samples, snr_db: float) -> Samples:
            return sound * np.float32(np.sqrt(voice_power / (np.mean(sound**2) + 1e-12) / 10 ** (snr_db / 10)))

        kind, background = rng.random(), np.zeros(SCENE_SAMPLES, np.float32)
        if kind < 0.42:
            road = rng.choice(ROADS)
            background += scale_to_snr(
                self._draw_excerpt(self._cars[road]), MEAN_SNR_DB["paper"][road] + rng.uniform(-7, 12)
            )
        elif kind < 0.52:
            background += scale_to_snr(self._draw_excerpt(self._ambient), rng.uniform(0, 25))
        elif kind < 0.75:
            hiss = fft.irfft(
                fft.rfft(self._draw_excerpt([self._hiss]), _FFT_SIZE) * self._draw_frequency_response(14), _FFT_SIZE
            )[:SCENE_SAMPLES]
            background += scale_to_snr(hiss, rng.uniform(0, 45))
        if rng.random() < (0.8 if is_speechless else 0.3):
            background += scale_to_snr(
                self._draw_music(0.7 if is_speechless else 0.5),
                rng.uniform(-5, 10) if is_speechless else rng.uniform(2, 22),
            )
        if rng.random() < 0.1:  # Add a knock or click.
            knock = self._draw_excerpt([self._hiss])[:3000] * np.exp(-np.arange(3000) / rng.uniform(20, 400))
            knock_start = rng.integers(SCENE_SAMPLES - len(knock))
            background[knock_start : knock_start + len(knock)] += ndimage.uniform_filter1d(
                knock, rng.integers(1, 20)
            ) * rng.uniform(1, 8)
        return background

    def _draw_music(self, singer_probability: float) -> Samples:
        rng = self._rng
        music = sum(
            self._draw_excerpt(self._tracks if rng.random() < 0.5 else self._instrumentals)
            for _ in range(rng.integers(1, 3))
        )
        music = music / (music.std() + 1e-9)
        if rng.random() < singer_probability:
            singer = self._draw_excerpt(self._singing)
            if rng.random() < 0.5:
                singer = fft.irfft(
                    fft.rfft(singer, _FFT_SIZE) * fft.rfft(self._draw_impulse_response(), _FFT_SIZE), _FFT_SIZE
                )[:SCENE_SAMPLES]
            music += singer / (singer.std() + 1e-9) * 10 ** (rng.uniform(-6, 7) / 20)
        return music.astype(np.float32)

    def _draw_hard_negative(self) -> Samples:
        """Return speech, singing or a pitch-shifted voice, mixed into music at a singer's level."""
        rng = self._rng
        kind, band = rng.random(), (_BIN_HZ > 250) & (_BIN_HZ < 3500)
        lead = self._draw_excerpt(self._singing) if kind < 0.25 else self._draw_speech()[0]
        if kind > 0.8:
            lead = np.resize(
                _perturb_speed(lead[:: rng.choice([1, -1])], rng.choice([0.3, 0.45, 2.2, 3])), SCENE_SAMPLES
            )
        voice = fft.rfft(lead, _FFT_SIZE) * (
            fft.rfft(self._draw_impulse_response(), _FFT_SIZE) if rng.random() < 0.5 else 1
        )
        music = fft.rfft(self._draw_music(0), _FFT_SIZE) * self._draw_frequency_response(6)
        ratio_db = rng.uniform(-8, 14 if kind > 0.8 else 7 if kind < 0.25 else 2)
        voice *= np.linalg.norm(music[band]) / (np.linalg.norm(voice[band]) + 1e-9) * 10 ** (ratio_db / 20)
        return self._apply_recording_effects(
            fft.irfft((voice + music) * self._draw_frequency_response(4), _FFT_SIZE)[:SCENE_SAMPLES]
        )

    def _apply_recording_effects(self, samples: Samples, compressor_probability: float = 0.12) -> Samples:
        """Return `samples` at a fixed level, sometimes after dynamic range compression or clipping."""
        rng, random_value = self._rng, self._rng.random()
        if random_value < compressor_probability:
            power = ndimage.uniform_filter1d(
                np.square(samples).reshape(SCENE_FRAMES, CONTOUR_HOP).mean(axis=1), rng.integers(2, 20)
            )
            knee = power.max() * 10 ** rng.uniform(-3, -1) + 1e-12
            gains = np.maximum(power / knee, 1) ** -rng.uniform(0.2, 0.45)
            samples = samples * np.interp(
                np.arange(SCENE_SAMPLES) / CONTOUR_HOP - 0.5, np.arange(SCENE_FRAMES), gains
            ).astype(np.float32)
        elif random_value < compressor_probability + 0.1:
            ceiling = np.quantile(np.abs(samples[::16]), 1 - rng.uniform(0.005, 0.12))
            samples = samples.clip(-ceiling, ceiling)
        return (samples * (0.05 / (samples.std() + 1e-9))).astype(np.float32)

    def _draw_impulse_response(self) -> Samples:
        rng = self._rng
        return generate_impulse_response(Room(rng.uniform(0.1, 1.1), rng.uniform(-5, 12), int(rng.integers(2**31))))

    def _draw_frequency_response(self, deviation_db: float) -> Samples:
        rng = self._rng
        knots = np.arange(4.0, 14.0, 1.0)
        gains_db = rng.normal(0, deviation_db * rng.random(), len(knots)) + (knots - 9) * rng.normal(
            0, deviation_db / 3
        )
        if rng.random() < 0.1:
            gains_db -= 30 * (knots < 8) + 25 * (knots > 11.5)  # Simulate a telephone or a small loudspeaker.
        return np.repeat(10 ** (np.interp(_BIN_OCTAVES[::16], knots, gains_db) / 20), 16)[: len(_BIN_HZ)].astype(
            np.float32
        )

    def _draw_excerpt(self, sounds: list[Samples]) -> Samples:
        sound = sounds[self._rng.integers(len(sounds))]
        start = self._rng.integers(max(1, len(sound) - SCENE_SAMPLES))
        return np.resize(sound[start : start + SCENE_SAMPLES], SCENE_SAMPLES)


def _perturb_speed(samples: Samples, speed: float) -> Samples:
    """Resample so that pitch, formants and tempo all scale by `speed`."""
    return samples if speed == 1 else soxr.resample(samples, round(160 * speed) * 100, RATE_HZ)
