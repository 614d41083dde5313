"""Define the errors that a user can act on. Each message is one line: the problem, its location and the fix."""

from collections.abc import Mapping
from importlib.util import find_spec

# For each extra, the modules that show it is installed, and pip's argument. `pip install .` includes the first four.
_EXTRAS = {
    "is11": (("numba",), '"./runtime[is11]"'),
    "ffmpeg": (("av",), '"./runtime[ffmpeg]"'),
    "microphone": (("sounddevice",), '"./runtime[microphone]"'),
    "full": (("diskcache", "matplotlib", "numba", "pandas", "pyarrow", "python_calamine", "sklearn"), "."),
    "neural": (("torch", "transformers", "onnxscript"), '".[neural]"'),
    "serve": (("fastapi", "prometheus_client", "uvicorn", "websockets", "python_multipart"), '".[serve]"'),
    "cluster": (("distributed",), '".[cluster]"'),
}


class SobervoiceError(Exception):
    """The base class of every error that sobervoice raises deliberately."""


class AudioError(SobervoiceError):
    """A recording or an array cannot be used."""


class CorpusError(SobervoiceError):
    """A corpus cannot be read, or cannot support the requested operation."""


class NotApplicableError(CorpusError):
    """A recipe needs something that this corpus lacks; a study reports it as not run."""


class SavedFileError(SobervoiceError):
    """A detector or profile is missing, corrupt, or from a newer version."""


class MissingExtraError(SobervoiceError, ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def get_named_entry[Entry](table: Mapping[str, Entry], name: str, kind: str) -> Entry:
    """Return `table[name]`, or raise an error that calls `name` an unknown `kind` and lists the valid names."""
    if name not in table:
        raise SobervoiceError(f"Unknown {kind} {name!r}; choose from: {', '.join(table)}.")
    return table[name]


def require_extra(extra: str, purpose: str) -> None:
    """Raise `MissingExtraError` unless `extra` is installed. `purpose` is the subject of the message."""
    modules, pip_argument = _EXTRAS[extra]
    if not all(find_spec(module) for module in modules):
        requirement = "all of sobervoice, not only its runtime" if extra == "full" else f"the extra '{extra}'"
        raise MissingExtraError(
            f"{purpose} needs {requirement}; in the sobervoice checkout run: pip install {pip_argument}"
        )
