"""Plan an epoch: its windows, their order and their weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats, Samples
from sobervoice.io.digests import derive_seed
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.networks.store import Indices, Signal, SignalStore
from sobervoice.training.networks.windows import list_sliding_windows

type AugmentedClasses = Literal["both", "minority"] | None

_AUGMENTATION_PROBABILITY = 0.5  # When both classes are augmented.
_TRAIT_DROPOUT_PROBABILITY = 0.15  # The network must also learn to score a speaker whose traits are not given.


class Batch(NamedTuple):
    """The arrays of one training step, with a row for each window."""

    windows: Signal
    traits: Samples
    augment_mask: NDArray[np.bool_]
    labels: Samples
    weights: Samples
    base_logits: Samples


@dataclass(frozen=True)
class Examples:
    """The clips in `store`, with a row for each in every array.

    `base_logits` are another model's logits, if the network learns a correction to them.
    """

    store: SignalStore
    window_steps: int
    labels: NDArray[np.bool_]
    weights: Floats
    traits: Samples
    base_logits: Samples | None = None

    def get_base_logits(self, clip_indices: Indices) -> Samples:
        """Return the logits to which the network's are added at `clip_indices`; zeros without a base model."""
        return np.zeros(len(clip_indices), np.float32) if self.base_logits is None else self.base_logits[clip_indices]


@dataclass(frozen=True)
class Epoch:
    """The windows of one epoch. Every array has shape (batch_count, batch_size)."""

    examples: Examples
    clip_indices: Indices
    starts: Indices
    weights: Samples
    augment_mask: NDArray[np.bool_]
    trait_mask: NDArray[np.bool_]

    def __len__(self) -> int:
        """Return the number of batches."""
        return len(self.clip_indices)

    def __iter__(self) -> Iterator[Batch]:
        """Yield the batches, reading each from disk."""
        examples = self.examples
        for batch_index, clip_indices in enumerate(self.clip_indices):
            yield Batch(
                windows=examples.store.read_windows(clip_indices, self.starts[batch_index], examples.window_steps),
                traits=examples.traits[clip_indices] * self.trait_mask[batch_index, :, None],
                augment_mask=self.augment_mask[batch_index],
                labels=examples.labels[clip_indices].astype(np.float32),
                weights=self.weights[batch_index],
                base_logits=examples.get_base_logits(clip_indices),
            )


def plan_epoch(examples: Examples, settings: LoopSettings, augmented: AugmentedClasses, seed: int, epoch: int) -> Epoch:
    """Return the shuffled windows of `examples` for the 0-based `epoch`, as determined by `seed`."""
    clip_indices, starts = list_sliding_windows(examples.store.lengths, examples.window_steps)
    weights = 1 / np.bincount(clip_indices)[clip_indices]  # The windows of a clip share its weight.
    is_minority = examples.labels == (examples.labels.mean() <= 0.5)
    selected = np.arange(len(clip_indices))
    if settings.balance == "undersample":
        selected = _undersample_majority(clip_indices, is_minority, seed)
    original_count = len(selected)
    if augmented == "minority":
        selected = _oversample_minority(selected, is_minority[clip_indices[selected]])
    clip_indices, starts, weights = clip_indices[selected], starts[selected], weights[selected]
    if settings.balance != "none":
        weights = weights * examples.weights[clip_indices]
        classes = examples.labels[clip_indices].astype(int)
        weights /= np.bincount(classes, weights)[classes]

    rng = np.random.default_rng(derive_seed(seed, "order", epoch))
    order = _draw_batch_order(len(clip_indices), settings, rng)
    if augmented == "both":
        augment_mask = rng.random(order.shape) < _AUGMENTATION_PROBABILITY
    else:
        augment_mask = order >= original_count
    return Epoch(
        examples=examples,
        clip_indices=clip_indices[order],
        starts=starts[order],
        weights=(weights / weights.mean())[order].astype(np.float32),
        augment_mask=augment_mask,
        trait_mask=rng.random(order.shape) >= _TRAIT_DROPOUT_PROBABILITY,
    )


def _undersample_majority(clip_indices: Indices, is_minority: NDArray[np.bool_], seed: int) -> Indices:
    """Return the indices of the windows of all minority clips, and of equally many majority clips."""
    majority = np.random.default_rng(derive_seed(seed, "undersample")).permutation(np.flatnonzero(~is_minority))
    return np.flatnonzero(~np.isin(clip_indices, majority[is_minority.sum() :]))


def _oversample_minority(window_indices: Indices, is_minority: NDArray[np.bool_]) -> Indices:
    """Append enough copies of the minority windows to roughly balance the classes, and at least one."""
    minority_indices = window_indices[is_minority]
    copy_count = max(1, round(len(window_indices) / len(minority_indices)) - 2)
    return np.concatenate([window_indices, np.tile(minority_indices, copy_count)])


def _draw_batch_order(window_count: int, settings: LoopSettings, rng: np.random.Generator) -> Indices:
    """Return window indices of shape (batch_count, batch_size). Windows are repeated so that every batch is full."""
    batch_size = settings.compute_batch_size(window_count)
    batch_count = max(math.ceil(window_count / batch_size), settings.min_batches)
    total_size = min(batch_count, settings.max_batches or batch_count) * batch_size
    permutations = [rng.permutation(window_count) for _ in range(0, total_size, window_count)]
    return np.concatenate(permutations)[:total_size].reshape(-1, batch_size)
