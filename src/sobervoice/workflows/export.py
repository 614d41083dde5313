"""The public function `sobervoice.export`."""

import json
from importlib.resources import files
from pathlib import Path

from sobervoice.audio import voice_activity
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.detection.storage.model_card import render_model_card
from sobervoice.exporter.constants import serialize_constants
from sobervoice.exporter.graphs import MEASURES_FILE, MODEL_FILE, build_segment_graphs
from sobervoice.exporter.vectors import PROFILE_FILE, TOLERANCE, VECTORS_FILE, build_test_vectors
from sobervoice.features import voiceprint
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import DirectoryOutput
from sobervoice.version import __version__

_SETTINGS_FILE, _MODEL_CARD_FILE, _FORMULAS_FILE = "preprocessing.json", "model_card.md", "formulas.md"
_VOICE_ACTIVITY_FILE, _SPEAKER_MODEL_FILE = "voice_activity.onnx", "voiceprint.onnx"
_FILE_NAMES = (
    *(MODEL_FILE, MEASURES_FILE, _VOICE_ACTIVITY_FILE, _SPEAKER_MODEL_FILE),
    *(_SETTINGS_FILE, _MODEL_CARD_FILE, _FORMULAS_FILE, VECTORS_FILE, PROFILE_FILE),
)
_EXPORT_OUTPUT = DirectoryOutput("export", _FILE_NAMES, mode=0o666)  # An export holds no personal data.
_DEMO_CORPUS_DIRECTORY = Path(__file__).with_name("demo_corpus")


def export(
    detector: Detector | PathLike, out: PathLike, *, false_alarms: float | None = None, verify_speaker: bool = True
) -> Path:
    """Write a detector as ONNX graphs, with the constants, formulas and test vectors that a port needs.

    Args:
        detector: A detector, the directory that `train` wrote, or "builtin".
        out: The output directory. Only the files of an earlier export are replaced.
        false_alarms: The fraction of negative cases that may get `signs`. Defaults to the detector's budget.
        verify_speaker: False omits the speaker model, and so needs no download.

    Returns:
        The output directory.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     (export("builtin", directory, verify_speaker=False) / "model.onnx").is_file()
    True
    """
    _EXPORT_OUTPUT.check_target(out)
    loaded_detector = Detector.of(detector, false_alarms, verify_speaker=verify_speaker)
    backend = loaded_detector.backend
    contents, inputs = build_segment_graphs(backend)
    contents[_VOICE_ACTIVITY_FILE] = voice_activity.GRAPH_PATH.read_bytes()
    if loaded_detector.verify_speaker:
        contents[_SPEAKER_MODEL_FILE] = voiceprint.ensure_voiceprint_graph().read_bytes()
    vector_files, readings = build_test_vectors(loaded_detector, inputs, _DEMO_CORPUS_DIRECTORY)
    settings = {
        "format": "sobervoice export",
        "version": 2,
        "made_by": f"sobervoice {__version__}",
        "state": loaded_detector.state,
        "fingerprint": loaded_detector.fingerprint,
        **serialize_constants(loaded_detector),
        "inputs": {name: model_input.description for name, model_input in inputs.items()},
        "tolerance": TOLERANCE,
        "test_vectors": readings,
    }
    contents[_SETTINGS_FILE] = json.dumps(settings, indent=1, allow_nan=False).encode()
    contents[_FORMULAS_FILE] = (files("sobervoice.exporter") / _FORMULAS_FILE).read_bytes()
    if isinstance(backend, TrainedBackend):
        contents[_MODEL_CARD_FILE] = render_model_card(backend.metadata).encode()
    _EXPORT_OUTPUT.write_files(out, contents | vector_files)
    return Path(out)
