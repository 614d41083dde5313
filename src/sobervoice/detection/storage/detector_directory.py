"""The stored form of a detector: a directory with detector.json, the model's files and a model card."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import StringConstraints
from safetensors import SafetensorError

from sobervoice.audio import analysis, segmenter
from sobervoice.detection.backends.protocol import Backend
from sobervoice.detection.backends.trained import DetectorMetadata, TrainedBackend
from sobervoice.detection.storage.documents import StoredModel, read_document, serialize_document
from sobervoice.detection.storage.migrations import migrate_detector_from_format_1
from sobervoice.detection.storage.model_card import render_model_card
from sobervoice.errors import SavedFileError, SobervoiceError, get_named_entry
from sobervoice.features import front_end
from sobervoice.io.digests import hash_file
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import DirectoryOutput
from sobervoice.models.registry import MODEL_CLASSES

_MANIFEST = "detector.json"
_CARD = "README.md"
_WEIGHTS = ("weights.safetensors", "encoder.onnx", "network.onnx")
VERSIONS = {"segmenter": segmenter.VERSION, "analysis": analysis.VERSION, "front_end": front_end.VERSION}

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class _Manifest(StoredModel):
    format: str = "sobervoice detector"
    version: int = 2
    kind: str
    model: dict[str, Any]
    files: dict[FileName, str]  # The digest of each file, by name.
    versions: dict[str, int]
    metadata: DetectorMetadata


def require_trained_backend(backend: Backend, action: str) -> TrainedBackend:
    """Return `backend` if it is trained; else raise an error that says that it cannot be `action`, such as "saved"."""
    if not isinstance(backend, TrainedBackend):
        raise SobervoiceError(f"The built-in detector cannot be {action}; give one made by `sobervoice train`.")
    return backend


# A detector holds no per-person data, and a service account must be able to read it.
DETECTOR_DIRECTORY = DirectoryOutput(
    "train", (_MANIFEST, _CARD, *_WEIGHTS), overwrite_patterns=(_MANIFEST, *_WEIGHTS), mode=0o666
)


def save_trained_backend(backend: Backend, path: PathLike) -> None:
    """Write `backend` to the directory at `path`, replacing an earlier detector atomically."""
    trained = require_trained_backend(backend, "saved")
    with DETECTOR_DIRECTORY.stage_files(path) as directory:
        settings = trained.model.save(directory)
        files = {file.name: hash_file(file) for file in sorted(directory.iterdir())}
        manifest = _Manifest(
            kind=trained.model.kind, model=settings, files=files, versions=VERSIONS, metadata=trained.metadata
        )
        (directory / _MANIFEST).write_text(serialize_document(manifest), encoding="utf-8")
        (directory / _CARD).write_text(render_model_card(trained.metadata), encoding="utf-8")


def load_trained_backend(path: PathLike) -> TrainedBackend:
    """Open and verify the detector in the directory at `path`."""
    manifest = read_document(Path(path) / _MANIFEST, _Manifest, "train", [migrate_detector_from_format_1])
    directory = Path(path).resolve()
    if manifest.versions != VERSIONS:
        raise SavedFileError(f"{path}: made with a segmenter or front end that this release lacks; upgrade sobervoice.")
    kind = resolve_name(get_named_entry(MODEL_CLASSES, manifest.kind, "kind of model"))
    remedy = "restore the directory, or train again"
    try:
        model = kind.load(directory, manifest.model)
    except (KeyError, TypeError, ValueError, OSError, SafetensorError) as error:
        raise SavedFileError(
            f"{path}: damaged (the model's files are cut short or do not fit its settings); {remedy}."
        ) from error
    finally:  # Verify after loading, so that a concurrent `train` cannot pair new weights with old thresholds.
        for name, expected_digest in manifest.files.items():
            if not (directory / name).is_file() or hash_file(directory / name) != expected_digest:
                raise SavedFileError(f"{path}: damaged ({name} is missing or has changed); {remedy}.")
    return TrainedBackend(model, manifest.metadata)
