"""The interface that every learner implements, with its input and its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.data.cabin.clip import Clip
from sobervoice.models.protocol import Model, ModelOutputs
from sobervoice.parallel import ComputeConfig


@dataclass(frozen=True)
class TrainingSet:
    """The clips of the train and dev splits. Every array has shape (clip_count,).

    Attributes:
        clips: The clips of epoch 0. Those of one utterance are adjacent.
        labels: Whether each clip is positive.
        groups: 0 and 1 for the halves of train, and 2 for dev. Groups share no speaker, song or car.
        weights: Sample weights with mean 1. They balance the classes, within each prompt if the recipe says so.
        draw_epoch_clips: Returns the same utterances, mixed with the cabin noise of the given epoch.
        seed: The seed of all random draws.
    """

    clips: Sequence[Clip]
    labels: NDArray[np.bool_]
    groups: NDArray[np.int64]
    weights: Floats
    draw_epoch_clips: Callable[[int], Sequence[Clip]]
    seed: int


@dataclass(frozen=True)
class FitResult:
    """A fitted model, and the held-out outputs on which it is calibrated.

    Attributes:
        model: The final model.
        held_out_indices: The clips that were scored by a model that was not trained on their speaker.
        outputs: The outputs for each of `held_out_indices`.
        history: A row for each epoch; empty for a learner without epochs.
        checkpoint: A file from which the fit can be resumed. The caller deletes it once its whole job has succeeded.
    """

    model: Model
    held_out_indices: NDArray[np.int64]
    outputs: Sequence[ModelOutputs]
    history: Sequence[Mapping[str, float]] = field(default_factory=list)
    checkpoint: Path | None = None


class Learner(Protocol):
    """A recipe's `[model]` table: a frozen pydantic model that forbids unknown keys.

    Its field names are the keys that users write in recipes, so they must not be renamed.
    """

    def model_dump(self, *, mode: str = "python") -> dict[str, Any]:
        """Return the settings, including the defaults."""

    def fit(self, training_set: TrainingSet, compute: ComputeConfig, scratch_directory: Path) -> FitResult:
        """Fit a model to `training_set`. `scratch_directory` exists until the model is saved or no longer used."""
