"""Level-invariant stacks of dilated convolutions over one power spectrogram.

Submodule and buffer names are keys in checkpoints and tensor names in the shipped graphs.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import fft
from torch import Tensor, nn
from torch.nn import functional

from sobervoice.audio.samples import RATE_HZ
from sobervoice.audio.voice_activity import BIN_COUNT, FRAME_SAMPLES, HOP_SAMPLES, LOOK_AHEAD_FRAMES, PAST_FRAMES
from sobervoice.features.mel import build_triangular_filters, compute_mel_edges_hz

PITCHES = torch.arange(85) / 2 + 12 * np.log2(55)  # Pitch classes, in semitones above 1 Hz.

_FIRST_BIN = 4  # Bins span 100 to 3,825 Hz, which is close to the telephone band.
_BIN_HZ = (np.arange(BIN_COUNT) + _FIRST_BIN) * RATE_HZ / FRAME_SAMPLES
_BAND_COUNT = 32
_STATIONARITY_LAGS = (1, 2, 5)  # In frames. Within 100 ms, a voice's harmonics move and a musical note's do not.
_STATIONARITY_BAND_COUNT = 3
_LEVEL_FRAMES = 32
_MIN_POWER = 1e-14  # Applied by clamping, since the ONNX optimizer removes the addition of so small a constant.


def compute_power_spectrogram(waveform: Tensor) -> Tensor:
    """Return the power `(batch, frames, bins)` of `waveform` `(batch, samples)`. Frame i starts at hop i."""
    window = torch.hann_window(FRAME_SAMPLES, dtype=torch.float64)
    if not torch.onnx.is_in_onnx_export():
        spectra = torch.fft.rfft(waveform.unfold(1, FRAME_SAMPLES, HOP_SAMPLES) * window.float())[
            ..., _FIRST_BIN : _FIRST_BIN + BIN_COUNT
        ]
        return spectra.real.square() + spectra.imag.square()
    # ONNX Runtime multiplies by the transform's matrix faster than it runs an FFT. Each hop is transformed once: a
    # frame is two hops, the second with every other bin negated, and a Hann window mixes neighbouring bins.
    bins = np.arange(_FIRST_BIN - 1, _FIRST_BIN + BIN_COUNT + 1)
    basis = np.fft.rfft(np.eye(HOP_SAMPLES), FRAME_SAMPLES)[:, bins] / 4
    hops = waveform.reshape(1, -1, HOP_SAMPLES) @ torch.tensor(np.hstack([basis.real, basis.imag])).float()
    frames = hops[:, :-1] + hops[:, 1:] * torch.tensor(np.tile((-1.0) ** bins, 2)).float()
    centre_bins = frames[..., 1:-1]
    squares = (centre_bins + centre_bins - frames[..., :-2] - frames[..., 2:]).square()
    return squares[..., :BIN_COUNT] + squares[..., -BIN_COUNT:]


class _Spectrum(nn.Module):
    """Fixed projections of a power spectrogram: mel bands, and the partials that exceed their neighbouring bins."""

    def __init__(self) -> None:
        super().__init__()
        edges_hz = compute_mel_edges_hz(_BAND_COUNT, low_hz=100, high_hz=3850, break_hz=400)
        bands = np.ascontiguousarray(build_triangular_filters(_BIN_HZ, edges_hz).T)
        neighbours = np.abs(np.subtract.outer(range(BIN_COUNT), range(BIN_COUNT))) <= 4
        band_masks = np.digitize(_BIN_HZ, (200, 700, 1500, 2800))[:, None] == np.arange(1, _STATIONARITY_BAND_COUNT + 1)
        self.register_buffer("bands", torch.tensor(bands / bands.sum(0)).float())
        self.register_buffer("voice_band", torch.tensor((_BIN_HZ > 300) / (_BIN_HZ > 300).sum()).float()[:, None])
        self.register_buffer("ripple", torch.tensor(np.eye(BIN_COUNT) - neighbours / neighbours.sum(0)).float())
        self.register_buffer("thirds", torch.tensor(band_masks / band_masks.sum(0)).float())

    def compute_partials(self, power: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log partials of `power`, and their correlation with earlier frames (zero for the first frames)."""
        partials = (power + 3e-4 * level).log() @ self.ripple
        lagged = [functional.pad(partials, (0, 0, lag, 0))[:, :-lag] for lag in _STATIONARITY_LAGS]
        stationarity = [(partials * values) @ self.thirds for values in (partials, *lagged)]
        return partials, torch.cat(
            [stationarity[0].add(0.1).log(), *(values / (stationarity[0] + 0.3) for values in stationarity[1:])], 2
        )


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, dilation: int, *, padded: bool) -> None:
        super().__init__()
        self.dilation, self.padded = dilation, padded
        self.norm, self.taps, self.out = nn.LayerNorm(width), nn.Linear(3 * width, width), nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        step, normed = self.dilation, self.norm(hidden)
        if self.padded:
            normed = functional.pad(normed, (0, 0, step, step))
        taps = torch.cat([normed[:, : -2 * step], normed[:, step:-step], normed[:, 2 * step :]], 2)
        return (hidden if self.padded else hidden[:, 2 * step :]) + self.out(self.taps(taps).relu())


def _compute_running_max(values: Tensor) -> Tensor:
    """Return the maximum over the last `_LEVEL_FRAMES` frames, for each frame that has that many before it."""
    for exponent in range(_LEVEL_FRAMES.bit_length() - 1):
        values = torch.maximum(values[:, 2**exponent :], values[:, : -(2**exponent)])
    return values


class VoiceActivityNetwork(nn.Module):
    """A streaming frame classifier. A logit depends on `PAST_FRAMES + 1` frames, `LOOK_AHEAD_FRAMES` of them later."""

    def __init__(self, width: int = 56) -> None:
        """Create the layers with `width` hidden channels."""
        super().__init__()
        self.spectrum = _Spectrum()
        self.first = nn.Linear(2 * _BAND_COUNT + _STATIONARITY_BAND_COUNT * (1 + len(_STATIONARITY_LAGS)), width)
        self.blocks = nn.Sequential(*(_ResidualBlock(width, dilation, padded=False) for dilation in (1, 2, 4, 8, 4, 1)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, power: Tensor) -> Tensor:
        """Return the speech logits `(batch, frames - PAST_FRAMES)` of `power` `(batch, frames, bins)`."""
        bands = power @ self.spectrum.bands
        level = _compute_running_max((power @ self.spectrum.voice_band)[:, 1:]).clamp(min=_MIN_POWER)
        background = -_compute_running_max(-(bands[:, 1:] + bands[:, :-1]))
        log_bands = (bands[:, _LEVEL_FRAMES:] + 1e-4 * level).log()
        stationarity = self.spectrum.compute_partials(power[:, _LEVEL_FRAMES:], level)[1]
        features = torch.cat(
            [(log_bands - level.log()) / 3 + 1, (log_bands - (background + 1e-4 * level).log()) / 3, 2 * stationarity],
            2,
        )
        return self.head(self.blocks(self.first(features[:, max(_STATIONARITY_LAGS) :])))[..., 0]


class FrameOutputs(NamedTuple):
    """The outputs of the analysis network. All but `segment` have one entry per frame.

    Attributes:
        speech: Speech logits.
        timing: The four contours of `targets.compute_timing_targets`.
        voicing: Voicing logits.
        pitch: Logits over `PITCHES`.
        segment: The logit that the segment holds speech, and its SNR and C50 in units of 10 dB.
        hidden: The last hidden layer.
    """

    speech: Tensor
    timing: Tensor
    voicing: Tensor
    pitch: Tensor
    segment: Tensor
    hidden: Tensor


class AnalysisNetwork(nn.Module):
    """A non-causal network that estimates speech frames, pitch, timing, SNR and C50 for a whole segment."""

    def __init__(self, width: int = 96) -> None:
        """Create the layers with `width` hidden channels, and a harmonic comb as the initial pitch salience filter."""
        super().__init__()
        self.spectrum = _Spectrum()
        harmonic = _BIN_HZ[:, None] / 2 ** (PITCHES.numpy() / 12)
        comb = (
            np.cos(2 * np.pi * harmonic)
            * (harmonic > 0.3)
            / np.sqrt(np.maximum(harmonic, 1))
            * (_BIN_HZ[:, None] < 2500)
        )
        self.comb = nn.Parameter(torch.tensor(comb / np.linalg.norm(comb, axis=0)).float())
        self.first = nn.Linear(
            2 * _BAND_COUNT + _STATIONARITY_BAND_COUNT * (1 + len(_STATIONARITY_LAGS)) + len(PITCHES), width
        )
        self.early = nn.Sequential(*(_ResidualBlock(width, dilation, padded=True) for dilation in (1, 2, 4)))
        self.context = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())
        self.inform = nn.Linear(width, width)
        self.late = nn.Sequential(
            *(_ResidualBlock(width, dilation, padded=True) for dilation in (8, 2, 1)), nn.LayerNorm(width)
        )
        self.head = nn.Linear(width, 6 + len(PITCHES))
        self.whole = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 3))

    def forward(self, power: Tensor) -> FrameOutputs:
        """Return the outputs for `power` `(batch, frames, bins)`."""
        bands, loudness = power @ self.spectrum.bands, power @ self.spectrum.voice_band
        peak = loudness.amax(1, keepdim=True).clamp(min=_MIN_POWER)
        weights = loudness / peak
        level = ((weights * loudness).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-6)).clamp(
            min=_MIN_POWER
        )
        log_bands = (bands / level + 1e-4).log()
        # The background is a soft minimum over the frames that are not digital silence.
        nonzero_mask = (loudness / level * 1e7).clamp(max=1) + 1e-6
        minimum_weights = nonzero_mask * (-log_bands / 2).exp()
        background = (minimum_weights * log_bands).sum(1, keepdim=True) / minimum_weights.sum(1, keepdim=True)
        partials, stationarity = self.spectrum.compute_partials(power, level)
        salience = partials @ self.comb
        hidden = self.early(
            self.first(torch.cat([log_bands / 3 + 1, (log_bands - background) / 3, 2 * stationarity, salience / 3], 2))
        )
        context = (self.context(hidden) * nonzero_mask).sum(1, keepdim=True) / nonzero_mask.sum(1, keepdim=True)
        hidden = self.late(hidden + self.inform(context))
        frames = self.head(hidden)
        weights = frames[..., :1].detach().sigmoid() + 0.02 * nonzero_mask
        pooled = torch.cat([(hidden * weights).sum(1) / weights.sum(1), context[:, 0]], 1)
        timing = functional.softplus(frames[..., 1:5], beta=4)
        return FrameOutputs(
            frames[..., 0], timing, frames[..., 5], frames[..., 6:] + salience / 2, self.whole(pooled), hidden
        )


class TempoNetwork(nn.Module):
    """An estimator of log tempo from cepstral dynamics. Zero is the average speaker's tempo."""

    def __init__(self, analysis_width: int = 96, width: int = 48, cepstrum_count: int = 20) -> None:
        """Create the layers for `cepstrum_count` coefficients and an analysis network of `analysis_width` channels."""
        super().__init__()
        self.spectrum = _Spectrum()
        is_used = np.arange(_BAND_COUNT) >= 3  # The lowest bands hold road rumble.
        cosines = np.zeros((_BAND_COUNT, cepstrum_count))
        cosines[is_used] = fft.dct(np.eye(is_used.sum()), norm="ortho")[:, :cepstrum_count]
        self.register_buffer("cosines", torch.tensor(cosines).float())
        self.dropout = nn.Dropout(0.3)
        self.first = nn.Linear(2 * cepstrum_count + 3 + analysis_width, width)
        self.blocks = nn.Sequential(
            *(_ResidualBlock(width, dilation, padded=True) for dilation in (1, 1, 2)), nn.LayerNorm(width)
        )
        self.head = nn.Linear(width, 2)
        nn.init.zeros_(self.head.weight)

    def forward(self, power: Tensor, frames: FrameOutputs) -> Tensor:
        """Return the log tempo `(batch,)` from `power` `(batch, frames, bins)` and its analysis `frames`."""
        speech = frames.speech[..., None].sigmoid() + 1e-3
        frame_weights = speech / speech.sum(1, keepdim=True)
        level = (frame_weights * (power @ self.spectrum.voice_band)).sum(1, keepdim=True).clamp(min=_MIN_POWER)
        cepstra = (power @ self.spectrum.bands / level + 1e-2).log() @ self.cosines / 3
        cepstra = cepstra - (frame_weights * cepstra).sum(1, keepdim=True)
        deltas = functional.pad(3 * (cepstra[:, 1:] - cepstra[:, :-1]), (0, 0, 1, 0))
        speed = deltas.square().mean(2, keepdim=True).add(1e-3).sqrt()
        inputs = [cepstra, deltas / 1.5, speed, self.dropout(frames.hidden), speech, frames.timing[..., :1]]
        heads = self.head(self.blocks(self.first(torch.cat(inputs, 2))))
        weights = speech[..., 0] * heads[..., 0].sigmoid()
        return (weights * heads[..., 1]).sum(1) / weights.sum(1)


assert PAST_FRAMES == _LEVEL_FRAMES + max(_STATIONARITY_LAGS) + 2 * (1 + 2 + 4 + 8 + 4 + 1) > LOOK_AHEAD_FRAMES
