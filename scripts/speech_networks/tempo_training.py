"""Train the tempo network to predict time-stretch factors, on top of the frozen analysis network."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from scripts.speech_networks.networks import AnalysisNetwork, FrameOutputs, TempoNetwork, compute_power_spectrogram
from scripts.speech_networks.optimiser import Optimiser
from scripts.speech_networks.scenes import SceneGenerator, SpeechClip

STEP_COUNT = 4000

_LEARNING_RATE = 0.01
_LOG_TEMPO_RANGE = (-0.4, 0.4)
_GROUPS_PER_BATCH, _GROUP_SIZE = 8, 4  # Each step generates one new group and samples the buffer.
_CONSISTENCY_WEIGHT = 1.0  # The weight of the clean-to-noisy difference, relative to the error.
_REPLAY_BUFFER_SIZE = 1500
_FRAME_COUNT_RANGE = (80, 200)


def train_tempo(scenes: SceneGenerator, analysis: AnalysisNetwork, tempo: TempoNetwork) -> Iterator[dict[str, float]]:
    """Train `tempo` on `scenes`, and yield the loss of each step.

    The loss is on the mean of a group of scenes with one tempo, room and background, as in a reading. On single scenes,
    the network would regress to the average speaker under uncertainty, and so hide changes in reverberant speech. Each
    scene also has a clean version, and a consistency loss ties the two.
    """
    rng, clips = np.random.default_rng(0), pd.DataFrame(scenes.clips)
    sessions = pd.factorize(clips["session"])[0]
    # Each session has a learned tempo offset, initialized to half of what its letters per second imply.
    session_rates = (clips["log_seconds_per_letter"] + np.log(clips["speed"])).groupby(sessions).mean().to_numpy()
    session_offsets = nn.Embedding.from_pretrained(
        torch.tensor((session_rates.mean() - session_rates) / 2).float()[:, None], freeze=False
    )
    sampling_weights = np.sqrt([len(clip.contours) for clip in scenes.clips])
    optimiser, replay_buffer = (
        Optimiser([tempo, nn.ModuleDict({"head": session_offsets})], STEP_COUNT, _LEARNING_RATE),
        [],
    )
    for _ in range(STEP_COUNT):
        clip_indices = rng.choice(len(clips), _GROUP_SIZE, p=sampling_weights / sampling_weights.sum())
        group = _generate_group(scenes, analysis, [scenes.clips[index] for index in clip_indices], rng)
        replay_buffer.append((torch.from_numpy(sessions[clip_indices].repeat(2)), *group))
        del replay_buffer[:-_REPLAY_BUFFER_SIZE]
        batch = [replay_buffer[index] for index in rng.integers(len(replay_buffer), size=_GROUPS_PER_BATCH)]
        session, target, *inputs = map(torch.cat, zip(*batch, strict=True))
        frame_count = rng.integers(*_FRAME_COUNT_RANGE)
        power, speech, timing, hidden = (tensor[:, :frame_count] for tensor in inputs)
        predicted = tempo(power, FrameOutputs(speech, timing, None, None, None, hidden))
        errors = (predicted - target - session_offsets(session)[:, 0] + session_offsets.weight.mean()).view(
            -1, _GROUP_SIZE, 2
        )
        seconds = speech.sigmoid().sum(1).view(-1, _GROUP_SIZE, 2) + 1
        means = (errors * seconds).sum(1) / seconds.sum(1)
        loss = smooth_l1_loss(means, 0 * means, beta=0.2) + _CONSISTENCY_WEIGHT * smooth_l1_loss(*means.T, beta=0.2)
        optimiser.step(16 * loss)
        yield {"tempo": loss.item()}


@torch.no_grad()
def _generate_group(
    scenes: SceneGenerator, analysis: AnalysisNetwork, clips: list[SpeechClip], rng: np.random.Generator
) -> tuple[Tensor, ...]:
    # The stretch also undoes the speed perturbation, so that pitch and formants do not predict the tempo.
    target, seed = rng.uniform(*_LOG_TEMPO_RANGE), int(rng.integers(2**31))
    samples = [
        version for clip in clips for version in scenes.draw_stretched_pair(clip, np.log(clip.speed) - target, seed)
    ]
    power = compute_power_spectrogram(torch.from_numpy(np.stack(samples)))[:, : _FRAME_COUNT_RANGE[1]]
    frames = analysis(power)
    return torch.full((len(samples),), target), power, frames.speech.clone(), frames.timing, frames.hidden
