"""The encoding of speaker traits as a network's input vector."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from sobervoice.audio.samples import Samples
from sobervoice.errors import NotApplicableError
from sobervoice.features.cached_audio import Traits

_MAX_Z_SCORE = 4.0  # Clipping keeps a mistyped value, such as an age of 350, from dominating the score.


class TraitEncoder(BaseModel):
    """An encoder that maps a numeric trait to a presence flag and a z-score, and a categorical one to one-hot values.

    A missing trait, or an unknown category, is all zeros. The field names are keys in detector.json and in exports.

    Attributes:
        numbers: The training mean and standard deviation of each numeric trait.
        categories: The sorted training values of each categorical trait.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    numbers: dict[str, tuple[float, PositiveFloat]] = {}
    categories: dict[str, tuple[str, ...]] = {}

    @classmethod
    def fit(cls, names: Sequence[str], examples: Sequence[Traits]) -> Self:
        """Return an encoder for the traits in `names` that vary among `examples`.

        Raises:
            NotApplicableError: `names` is not empty, and none of them varies.
        """
        numbers, categories = {}, {}
        for name in names:
            values = [traits[name] for traits in examples if name in traits]
            distinct_values = sorted(set(map(_normalize_category, values)))
            if len(distinct_values) < 2:
                continue
            finite_values = [number for number in map(_parse_number, values) if math.isfinite(number)]
            if len(finite_values) == len(values) and np.std(finite_values) > 0:
                numbers[name] = (float(np.mean(finite_values)), float(np.std(finite_values)))
            else:
                categories[name] = tuple(distinct_values)
        if names and not numbers and not categories:
            required = f"the trait {names[0]}" if len(names) == 1 else f"one of the traits {', '.join(names)}"
            raise NotApplicableError(
                f"It needs {required}, which is missing or constant among the training speakers; add it as a column."
            )
        return cls(numbers=numbers, categories=categories)

    @property
    def size(self) -> int:
        """The length of an encoded vector."""
        return len(self.encode({}))

    def encode(self, traits: Traits) -> Samples:
        """Return `traits` as float32 of shape (size,): numeric traits, then categorical ones, each sorted by name."""
        values: list[float] = []
        for name, (mean, std) in sorted(self.numbers.items()):
            z_score = (_parse_number(traits.get(name, math.nan)) - mean) / std
            values += [1, z_score] if math.isfinite(z_score) else [0, 0]
        for name, categories in sorted(self.categories.items()):
            values += [name in traits and category == _normalize_category(traits[name]) for category in categories]
        return np.clip(values, -_MAX_Z_SCORE, _MAX_Z_SCORE).astype(np.float32)


def _normalize_category(value: str | float) -> str:
    return str(value).strip().casefold()


def _parse_number(value: str | float) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan
