"""Custom features that a recipe names: a Python function, or a precomputed table.

Only training resolves these names. A saved detector never does, so it cannot execute code.
"""

import runpy
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.errors import SobervoiceError
from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.features.sets import FEATURE_SETS, create_feature_set
from sobervoice.training.extract import compute_content_digest
from sobervoice.training.feature_file import TABLE_SUFFIXES, FeatureFile

# A function may depend on any file or module, so its cached values are valid for one run only.
_RUN_ID = secrets.token_hex(8)


def resolve_feature_set(name: str) -> FeatureSet:
    """Return the feature set for `name`: a built-in name, `FILE.py:function`, `module:function` or a table's path."""
    if not is_custom_feature_set(name):
        return create_feature_set(name)
    path = get_custom_feature_path(name)
    content_digest = compute_content_digest(path) if path else ""
    if _is_table(name):
        return FeatureFile(Path(name), content_digest)
    return FeatureFunction(name, f"{_RUN_ID}/{content_digest}")


def is_custom_feature_set(name: str) -> bool:
    """Return whether `name` refers to a user's function or table."""
    return name not in FEATURE_SETS and (_is_table(name) or ":" in name)


def get_custom_feature_path(name: str) -> Path | None:
    """Return the table or Python file that `name` refers to, if any."""
    if _is_table(name):
        return Path(name)
    module = name.rpartition(":")[0]
    return Path(module) if module.endswith(".py") else None


def _is_table(name: str) -> bool:
    return Path(name).suffix.lower() in TABLE_SUFFIXES


@dataclass(frozen=True)
class FeatureFunction:
    """A user's `function(samples, sample_rate)`, which returns a sequence of numbers or a mapping from their names."""

    name: str
    version: str

    @property
    def key(self) -> str:
        """The cache key."""
        return f"function/{self.name}/{self.version}"

    @cached_property
    def names(self) -> Sequence[str]:
        """The feature names, found by calling the function on an amplitude-modulated 120 Hz sawtooth."""
        times_s = np.arange(2 * RATE_HZ) / RATE_HZ
        test_signal = (times_s * 120 % 1 - 0.5) * np.sin(4 * np.pi * times_s) ** 2 / 4
        return list(self._call_function(test_signal.astype(np.float32), "a test tone"))

    def extract_features(self, audio: CachedAudio) -> Samples:
        """Return the function's values for `audio`, after checking that they are finite and match `names`."""
        clip_name = str(audio.traits.get("utterance", "a clip"))
        values = self._call_function(audio.samples.copy(), clip_name)
        if values.keys() != set(self.names):
            raise SobervoiceError(
                f"{self.name} gave other features for {clip_name}; return the same feature names for every clip."
            )
        row = np.array([values[name] for name in self.names], np.float32)
        if not (is_finite := np.isfinite(row)).all():
            name = self.names[int(is_finite.argmin())]
            raise SobervoiceError(
                f"{self.name} gave {values[name]} as {name} of {clip_name}; return finite numbers, such as 0."
            )
        return row

    def _call_function(self, samples: Samples, clip_name: str) -> Mapping[str, float]:
        try:
            values = _load_function(self.name, self.version)(samples, RATE_HZ)
            items = values.items() if hasattr(values, "items") else enumerate(np.ravel(values))
            return {str(name): float(np.asarray(value).item()) for name, value in items}
        except Exception as error:
            raise SobervoiceError(
                f"{self.name} failed on {clip_name} ({type(error).__name__}: {error}); it must be a function of "
                "(samples, sample_rate) that returns numbers."
            ) from error


@cache
def _load_function(name: str, _version: str) -> Callable[[Samples, int], Any]:
    path = get_custom_feature_path(name)
    if path and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Like a script, the file may import modules from its own directory.
    function: Callable[[Samples, int], Any] = (
        runpy.run_path(str(path))[name.rpartition(":")[2]] if path else resolve_name(name)
    )
    return function
