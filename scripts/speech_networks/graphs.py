"""Export the trained networks as the shipped ONNX graphs.

Submodule and buffer names become tensor names, so renaming one changes the files.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from scripts.speech_networks.networks import (
    PITCHES,
    AnalysisNetwork,
    FrameOutputs,
    TempoNetwork,
    VoiceActivityNetwork,
    compute_power_spectrogram,
)
from sobervoice.audio.analysis import GRAPH_OUTPUTS
from sobervoice.audio.samples import RATE_HZ
from sobervoice.audio.voice_activity import BIN_COUNT, FRAME_SAMPLES, HOP_SAMPLES, PAST_FRAMES

_MIN_SPEECH_LOGIT = 1.5  # Accepting a song as speech costs more than missing a masked sentence.
_MIN_SPEECH_FRAMES = 18  # A shorter sound is more often a breath or a click than a word.
_PITCH_KERNEL_SEMITONES = 7.0
_TEMPO_SLOPE = 0.83  # Corrects regression to the mean. `benchmarks/marker_scales.py` measures it.


class _StreamingActivity(nn.Module):
    """Voice activity for one block of a stream, with the past frames as explicit state."""

    def __init__(self, activity: VoiceActivityNetwork) -> None:
        super().__init__()
        self.activity = activity

    def forward(self, waveform: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        power = torch.cat([past, compute_power_spectrogram(waveform)], 1)
        return self.activity(power)[0], power[:, -PAST_FRAMES:]


class _SegmentMeasures(nn.Module):
    """The analysis of one segment, from its samples to `GRAPH_OUTPUTS`."""

    def __init__(self, analysis: AnalysisNetwork, tempo: TempoNetwork) -> None:
        super().__init__()
        self.analysis, self.tempo = analysis, tempo
        pitch_kernel = torch.exp(-(((PITCHES[:, None] - PITCHES) / _PITCH_KERNEL_SEMITONES) ** 4))
        self.register_buffer("near", pitch_kernel)
        self.register_buffer("pitches", PITCHES.float())

    def forward(self, waveform: Tensor) -> tuple[Tensor, ...]:
        # Frames are aligned to the loudest sample, so they do not depend on the segment boundaries.
        length, offset = waveform.shape[1], waveform.abs().argmax(1) % HOP_SAMPLES
        aligned_length = (length // HOP_SAMPLES - 1) * HOP_SAMPLES
        bounds = offset, offset + aligned_length, torch.tensor([1])  # A PyTorch slice cannot start at a tensor value.
        aligned = torch.onnx.ops.symbolic(
            "Slice", (waveform, *bounds), dtype=waveform.dtype, shape=(1, aligned_length), version=20
        )
        power = compute_power_spectrogram(aligned)
        frames = self.analysis(power)
        logit = frames.segment[0, 0] + self._compute_contrast_bonus(power)
        speech_mask = ((frames.speech[0] > 0) & (logit > _MIN_SPEECH_LOGIT)).float()
        speech_mask = speech_mask * (speech_mask.sum() >= _MIN_SPEECH_FRAMES)
        any_speech = speech_mask.amax(0).long()
        starts = torch.arange(speech_mask.shape[0]) * HOP_SAMPLES + offset + (FRAME_SAMPLES - HOP_SAMPLES) // 2
        speech_start = torch.where(speech_mask > 0, starts, length).amin(0) * any_speech
        speech_end = torch.where(speech_mask > 0, starts + HOP_SAMPLES, 0).amax(0) + (1 - any_speech) * length
        height, movement = frames.timing[0, :, :2].sum(0) + 1e-3
        nuclei = frames.timing[0, :, 0] * speech_mask
        speech_s, pitch_weights = (
            speech_mask.sum() * HOP_SAMPLES / RATE_HZ,
            frames.voicing[0].sigmoid() * nuclei.clamp(max=0.35),
        )
        measures = (
            speech_s,
            logit,
            10 * frames.segment[0, 1],
            10 * frames.segment[0, 2],
            *self._estimate_pitch(frames.pitch[0], pitch_weights),
            pitch_weights.sum() / speech_s.clamp(min=0.1),
            movement / height * 100 / 32,  # The targets are per 10 ms, with the movement scaled by 8.
            (self.tempo(power, frames) / _TEMPO_SLOPE).exp(),
        )
        return (
            *(measure.reshape(1) for measure in (*measures, speech_start, speech_end)),
            _pool_embedding(frames),
            nuclei,
        )

    def _compute_contrast_bonus(self, power: Tensor) -> Tensor:
        """Return a speech logit bonus for deep pauses. Music has none, so a steady pitch with pauses is a shout."""
        loudness = (power @ self.analysis.spectrum.voice_band)[0, :, 0]
        loudness = loudness / loudness.amax(0).clamp(min=1e-14)
        nonzero_mask = (loudness * 1e8).clamp(max=1) + 1e-6  # Digital silence does not count as a pause.
        contrast_db = 20 * ((nonzero_mask * (loudness + 1e-6).rsqrt()).sum() / nonzero_mask.sum()).log10()
        return ((contrast_db - 27) / 2).clamp(0, 4)

    def _estimate_pitch(self, logits: Tensor, pitch_weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the central pitch in Hz, and the mean absolute deviation from it in semitones."""
        histogram = (pitch_weights @ (2 * logits).softmax(1)).clamp(min=1e-9)
        centre = self.pitches.index_select(0, (histogram @ self.near).argmax(0, keepdim=True))[0]
        for _ in range(3):  # Mean-shift iterations, which down-weight octave errors.
            weights = histogram * torch.exp(-((self.pitches - centre) / _PITCH_KERNEL_SEMITONES).square().square())
            weights = weights / weights.sum()
            centre = (weights * self.pitches).sum()
        return (centre * float(np.log(2) / 12)).exp(), (weights * (self.pitches - centre).abs()).sum()


def _pool_embedding(frames: FrameOutputs) -> Tensor:
    """Return each hidden unit's mean, standard deviation and mean absolute difference over speech frames."""
    hidden, weights = frames.hidden[0], frames.speech[0].sigmoid() + 1e-4
    weights = weights / weights.sum()
    mean = weights @ hidden
    return torch.cat(
        [mean, (weights @ (hidden - mean).square()).sqrt(), weights[1:] @ (hidden[1:] - hidden[:-1]).abs()]
    )


def write_graphs(
    activity: VoiceActivityNetwork, analysis: AnalysisNetwork, tempo: TempoNetwork, package_directory: Path
) -> None:
    """Export the three networks as voice_activity.onnx and analysis.onnx under `package_directory`."""
    hops = torch.export.Dim("hops", min=8)
    _export_graph(
        _StreamingActivity(activity),
        {"waveform": torch.randn(1, 20 * HOP_SAMPLES), "past": torch.zeros(1, PAST_FRAMES, BIN_COUNT)},
        ({1: HOP_SAMPLES * hops}, None),
        ("logits", "present"),
        package_directory / "audio" / "voice_activity.onnx",
    )
    _export_graph(
        _SegmentMeasures(analysis, tempo),
        {"waveform": torch.randn(1, RATE_HZ + 7)},
        ({1: torch.export.Dim.DYNAMIC},),
        GRAPH_OUTPUTS,
        package_directory / "audio" / "analysis.onnx",
    )


def _export_graph(
    module: nn.Module, inputs: dict[str, Tensor], shapes: tuple, outputs: tuple[str, ...], path: Path
) -> None:
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_shapes=shapes,
        opset_version=20,
        verbose=False,
    )
    model = program.model_proto
    del model.graph.value_info[:]
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]  # These hold stack traces with local paths.
    onnx.save(model, path)
