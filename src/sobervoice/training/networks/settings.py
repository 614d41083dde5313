"""The settings of the training loop, which every network's recipe shares."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MIN_WINDOW_S = 1.0  # The convnet's strides leave no frames of a much shorter window.

_PAPER_BATCH_SIZE = 32
_MIN_BATCH_SIZE = 8
_TARGET_BATCH_COUNT = 30


class LoopSettings(BaseModel):
    """The training loop's keys in a recipe's `[model]` table.

    Attributes:
        window_s: The window duration; None derives it from the training clips.
        pooling: The reduction from a clip's window scores to its score.
        balance: How the classes are balanced.
        traits: The speaker traits to condition on, as far as the corpus has them.
        epochs: The maximum number of epochs.
        patience: The number of epochs without improvement on the dev speakers before early stopping.
        batch_size: In windows; None for the paper's 32, or fewer in a small corpus.
        min_batches: Per epoch. A small corpus is repeated to reach it.
        max_batches: Per epoch. A longer epoch is truncated.
        learning_rate: Adam's initial learning rate.
        decay: The learning rate's factor per epoch.
        mixed_precision: Whether to use bfloat16 where the hardware supports it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    window_s: float | None = Field(None, ge=MIN_WINDOW_S, le=30)
    pooling: Literal["max", "mean"] = "max"
    balance: Literal["weights", "undersample", "none"] = "weights"
    traits: tuple[str, ...] = ()
    epochs: int = Field(60, ge=1)
    patience: int = Field(10, ge=1)
    batch_size: int | None = Field(None, ge=2, le=4096)
    min_batches: int = Field(1, ge=1)
    max_batches: int | None = Field(None, ge=1)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    decay: float = Field(0.95, gt=0, le=1)
    mixed_precision: bool = True

    def compute_batch_size(self, window_count: int) -> int:
        """Return `batch_size`, or else a size at which one pass over `window_count` windows has enough steps."""
        return self.batch_size or min(max(window_count // _TARGET_BATCH_COUNT, _MIN_BATCH_SIZE), _PAPER_BATCH_SIZE)
