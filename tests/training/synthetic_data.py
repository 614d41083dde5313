"""Tiny corpora whose positive clips contain a short tone, at a random time in noise of a random level."""

import numpy as np
import soundfile

from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.parallel import ComputeConfig
from sobervoice.training.networks.learner import NetworkLearner
from sobervoice.training.protocol import TrainingSet

CPU = ComputeConfig(jobs=1, device="cpu")


def generate_waveform(seed, positive, duration_s=1.0):
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, rng.uniform(0.01, 0.03), round(duration_s * 16_000))
    if positive:
        start = rng.integers(len(samples) - 5000)
        samples[start : start + 5000] += 0.2 * np.sin(2 * np.pi * 1500 * np.arange(5000) / 16_000)
    return samples.astype(np.float32)


def write_training_set(directory, clip_count):
    """Return a set with one speaker in each group. The trait `smoker` equals the label, and `age` may be missing."""
    clips = []
    for index in range(clip_count):
        path, positive = directory / f"{index}.wav", index % 2 == 1
        soundfile.write(path, generate_waveform(index, positive, 0.8 + 0.1 * (index % 5)), 16_000)
        traits = {"smoker": "yes" if positive else "no"} | ({"age": 20.0 + index} if index % 7 else {})
        clips.append(Clip(Utterance(str(index), path, f"speaker{index % 3}", positive, traits=traits)))
    indices = np.arange(clip_count)
    return TrainingSet(clips, indices % 2 == 1, indices % 3, np.ones(clip_count), lambda _: clips, seed=0)


def build_tiny_learner(**settings):
    defaults = {"width": 8, "window_s": 1, "batch_size": 8, "min_batches": 12, "epochs": 3, "learning_rate": 3e-3}
    return NetworkLearner(**defaults | settings)


def get_raw_scores(fit_result):
    return np.array([outputs["raw"] for outputs in fit_result.outputs])
