"""Train the voice activity and analysis networks jointly on the same scenes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss
from torch.nn.functional import smooth_l1_loss

from scripts.speech_networks import targets
from scripts.speech_networks.networks import PITCHES, AnalysisNetwork, VoiceActivityNetwork, compute_power_spectrogram
from scripts.speech_networks.optimiser import Optimiser
from scripts.speech_networks.scenes import Scene, SceneGenerator
from sobervoice.audio.voice_activity import LOOK_AHEAD_FRAMES, PAST_FRAMES

_BATCH_SIZE = 24
_NEW_SCENES_PER_STEP = 12  # Generating a scene costs as much as one training pass on it.
_REPLAY_BUFFER_SIZE = 1500


type Batch = list[tuple[Tensor, Scene]]  # Each scene follows its power spectrogram.
type Losses = dict[str, Tensor]


class Stage(NamedTuple):
    """One training stage: its length, its peak learning rate, and whether it adds songs as hard negatives."""

    step_count: int
    learning_rate: float
    hard_negatives: bool = False


STAGES = (Stage(5000, 0.012), Stage(2000, 0.005, hard_negatives=True))


def train_stage(
    scenes: SceneGenerator, activity: VoiceActivityNetwork, analysis: AnalysisNetwork, stage: Stage
) -> Iterator[dict[str, float]]:
    """Train `activity` and `analysis` on `scenes` for one `stage`, and yield the losses of each step."""
    rng = np.random.default_rng(0)
    # Hard negatives would make voice activity miss shouts; the analysis network makes the final decision anyway.
    networks = [analysis] if stage.hard_negatives else [activity, analysis]
    optimiser = Optimiser(networks, stage.step_count, stage.learning_rate)
    replay_buffer: Batch = []
    for _ in range(stage.step_count):
        for _ in range(_NEW_SCENES_PER_STEP):
            scene = scenes.draw_scene(hard_negatives=stage.hard_negatives)
            replay_buffer.append(
                (compute_power_spectrogram(torch.from_numpy(scene.samples)[None])[0], scene._replace(samples=None))
            )
        del replay_buffer[:-_REPLAY_BUFFER_SIZE]
        batch = replay_buffer[-_NEW_SCENES_PER_STEP:] + [
            replay_buffer[index] for index in rng.integers(len(replay_buffer), size=_BATCH_SIZE - _NEW_SCENES_PER_STEP)
        ]
        losses = _compute_analysis_losses(analysis, batch, *_crop_batch(batch, rng))
        if activity in networks:
            losses["activity"] = _compute_activity_loss(activity, batch)
        optimiser.step(sum(losses.values()))
        yield {name: loss.item() for name, loss in losses.items()}


def _subsample_to_frames(contours: np.ndarray) -> Tensor:
    """Return the odd rows of the 10 ms `contours`, whose centres are those of the spectrogram's frames."""
    return torch.from_numpy(np.ascontiguousarray(contours[:, 1:-1:2]))


def _compute_activity_loss(activity: VoiceActivityNetwork, batch: Batch) -> Tensor:
    speech_targets = _subsample_to_frames(np.stack([scene.contours[:, targets.SPOKEN] for _, scene in batch]))
    logits = activity(torch.stack([power for power, _ in batch]))
    return log_loss(logits, speech_targets[:, PAST_FRAMES - LOOK_AHEAD_FRAMES : -LOOK_AHEAD_FRAMES])


def _crop_batch(batch: Batch, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Crop each scene from shortly before its speech onset, as the segmenter does.

    Return the crops' power, contours and timing targets, and whether each has enough speech to be measured.
    """
    frame_count = int(rng.integers(50, 200))
    powers, crops = [], []
    for power, scene in batch:
        onset = int(scene.contours[:, targets.SPOKEN].argmax()) // 2
        start = int(np.clip(onset - rng.integers(0, 14), 0, len(power) - frame_count))
        powers.append(power[start : start + frame_count])
        crops.append(scene.contours[2 * start : 2 * (start + frame_count + 1)])
    contours, timing = (
        _subsample_to_frames(np.stack(crops)),
        _subsample_to_frames(np.stack([targets.compute_timing_targets(crop) for crop in crops])),
    )
    has_enough_speech = (contours[..., targets.SPOKEN].sum(1) >= 20) & (
        contours[..., targets.VOWEL_POWER].amax(1) > 0.5
    )
    return torch.stack(powers), contours, timing, has_enough_speech


def _compute_analysis_losses(
    analysis: AnalysisNetwork, batch: Batch, power: Tensor, contours: Tensor, timing: Tensor, has_enough_speech: Tensor
) -> Losses:
    outputs, speech_targets, semitones = (
        analysis(power),
        contours[..., targets.SPOKEN],
        contours[..., targets.SEMITONES],
    )
    is_unambiguous = has_enough_speech | (speech_targets.sum(1) == 0)
    voiced = (semitones > 0) & (timing[..., 0] > 0.03) & has_enough_speech[:, None]
    pitch_targets = torch.softmax(-2 * (semitones[voiced][:, None] - PITCHES).square(), 1)
    sums, true_sums = (values[has_enough_speech].sum(1).add(0.1).log() for values in (outputs.timing, timing))
    errors = sums - true_sums
    acoustics = torch.tensor([[scene.snr_db / 10, scene.c50_db / 10] for _, scene in batch])
    return {
        "speech": log_loss(outputs.speech, speech_targets),
        "segment": 0.3 * log_loss(outputs.segment[is_unambiguous, 0], has_enough_speech[is_unambiguous].float()),
        "timing": 8 * (outputs.timing - timing)[has_enough_speech].square().mean(),
        "rates": 2 * smooth_l1_loss(errors[:, 1::2], errors[:, ::2], beta=0.15),
        "voicing": 0.3 * log_loss(outputs.voicing[has_enough_speech], voiced[has_enough_speech].float()),
        "pitch": 0.25
        * nn.functional.kl_div(outputs.pitch[voiced].log_softmax(1), pitch_targets, reduction="batchmean"),
        "acoustics": 0.4
        * smooth_l1_loss(outputs.segment[has_enough_speech, 1:], acoustics[has_enough_speech].float(), beta=0.3),
    }
