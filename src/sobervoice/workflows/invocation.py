"""The arguments of a call of a training or study function, and the objects that are built from them."""

import inspect
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.corpus.read import CorpusSource, read_corpus
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.parallel import ComputeConfig

_CORPUS_PARAMETERS = ("positive", "limit_permille", "breath_ratio", "columns", "tier", "microphone")
_CABIN_PARAMETERS = ("noise", "music", "talk", "seed")
_COMPUTE_PARAMETERS = ("jobs", "cluster", "device", "cache")
_POSITIONAL_PARAMETERS = ("detector", "corpus", "sources")


class Invocation:
    """A record of a public function's arguments, created on its first line as `Invocation(function, locals())`."""

    def __init__(self, function: Callable[..., object], arguments: Mapping[str, Any]) -> None:
        self._parameters = inspect.signature(function).parameters
        self._arguments = {name: arguments[name] for name in self._parameters}
        self.command = function.__name__.replace("_", " ", 1).replace("_", "-")
        self.output_path = arguments["out"]
        self.compute = ComputeConfig(**self._select_arguments(_COMPUTE_PARAMETERS))

    def build_cabin(self, levels: str = "paper") -> Cabin:
        """Return the cabin for the noise arguments and the seed, at the noise `levels` "paper" or "physical"."""
        return Cabin(**self._select_arguments(_CABIN_PARAMETERS), levels=levels)

    def read_corpus(self, source: CorpusSource, **overrides: Any) -> Corpus:
        """Read `source` with the corpus arguments, updated with the `read_corpus` keywords in `overrides`."""
        return read_corpus(source, **self._select_arguments(_CORPUS_PARAMETERS) | overrides)

    def serialize_arguments(self) -> dict[str, Any]:
        """Return the arguments as JSON values, with any other object replaced by its name."""
        return {name: _serialize_value(value) for name, value in self._arguments.items()}

    def format_command_line(self) -> str:
        """Return the equivalent shell command."""
        return shlex.join(["sobervoice", *self.command.split(), *map(str, self._iterate_command_words())])

    def _select_arguments(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: self._arguments[name] for name in names if self._arguments.get(name) is not None}

    def _iterate_command_words(self) -> Iterator[object]:
        for name, value in self.serialize_arguments().items():
            option = "--" + name.replace("columns", "column").replace("_", "-")
            values = value if isinstance(value, list) else [value]
            if name in _POSITIONAL_PARAMETERS:
                yield from values
            elif value is None or value == self._parameters[name].default:
                continue
            elif isinstance(value, bool):
                yield option if value else f"--no-{name}"
            elif name == "recipes":
                yield from (option, ",".join(values))
            else:
                for item in map("=".join, value.items()) if isinstance(value, dict) else values:
                    yield from (option, item)


def _serialize_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(map(_serialize_value, value))
    name = getattr(value, "name", None)
    return f"<{name if isinstance(name, str) else type(value).__name__}>"
