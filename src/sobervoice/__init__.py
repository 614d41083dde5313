"""Detects signs of alcohol intoxication in speech. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

from sobervoice import telemetry
from sobervoice.errors import require_extra
from sobervoice.version import __version__ as __version__

telemetry.disable_telemetry()

_MODULE_BY_NAME = {
    "Audit": "data.corpus.audit",
    "BacEstimate": "detection.reading",
    "Corpus": "data.corpus.utterance",
    "Demo": "workflows.demo",
    "Detector": "detection.detector",
    "EnrolmentError": "detection.enrolment",
    "Explanation": "workflows.explain",
    "Extraction": "workflows.features",
    "FeatureTransformer": "workflows.transformer",
    "LabelDefinition": "detection.labels",
    "Marker": "detection.reading",
    "MissingExtraError": "errors",
    "Monitor": "detection.monitor",
    "Profile": "detection.profile",
    "Reading": "detection.reading",
    "Refusal": "detection.enrolment",
    "Results": "workflows.results",
    "SegmentScore": "detection.reading",
    "Sitting": "detection.profile",
    "SobervoiceError": "errors",
    "Unreadable": "detection.reading",
    "Utterance": "data.corpus.utterance",
    "collect": "collector.run",
    "compare": "workflows.studies",
    "demo": "workflows.demo",
    "detect": "workflows.detect",
    "enrol": "workflows.detect",
    "evaluate": "workflows.studies",
    "explain": "workflows.explain",
    "export": "workflows.export",
    "extract_features": "workflows.features",
    "inspect": "workflows.inspect",
    "load_audio": "audio.loading",
    "mix": "workflows.mix",
    "monitor": "workflows.monitor",
    "read_corpus": "data.corpus.read",
    "reproduce_in_car": "workflows.reproduce_in_car",
    "reproduce_networks": "workflows.reproduce_networks",
    "serve": "server.run",
    "train": "workflows.train",
}

_RUNTIME_MODULE_PREFIXES = (
    "audio.",
    "features.",
    "models.",
    "detection.",
    "errors",
    "workflows.detect",
    "workflows.monitor",
)

__all__ = list(_MODULE_BY_NAME)

if TYPE_CHECKING:
    from sobervoice.audio.loading import load_audio as load_audio
    from sobervoice.collector.run import collect as collect
    from sobervoice.data.corpus.audit import Audit as Audit
    from sobervoice.data.corpus.read import read_corpus as read_corpus
    from sobervoice.data.corpus.utterance import Corpus as Corpus
    from sobervoice.data.corpus.utterance import Utterance as Utterance
    from sobervoice.detection.detector import Detector as Detector
    from sobervoice.detection.enrolment import EnrolmentError as EnrolmentError
    from sobervoice.detection.enrolment import Refusal as Refusal
    from sobervoice.detection.labels import LabelDefinition as LabelDefinition
    from sobervoice.detection.monitor import Monitor as Monitor
    from sobervoice.detection.profile import Profile as Profile
    from sobervoice.detection.profile import Sitting as Sitting
    from sobervoice.detection.reading import BacEstimate as BacEstimate
    from sobervoice.detection.reading import Marker as Marker
    from sobervoice.detection.reading import Reading as Reading
    from sobervoice.detection.reading import SegmentScore as SegmentScore
    from sobervoice.detection.reading import Unreadable as Unreadable
    from sobervoice.errors import MissingExtraError as MissingExtraError
    from sobervoice.errors import SobervoiceError as SobervoiceError
    from sobervoice.server.run import serve as serve
    from sobervoice.workflows.demo import Demo as Demo
    from sobervoice.workflows.demo import demo as demo
    from sobervoice.workflows.detect import detect as detect
    from sobervoice.workflows.detect import enrol as enrol
    from sobervoice.workflows.explain import Explanation as Explanation
    from sobervoice.workflows.explain import explain as explain
    from sobervoice.workflows.export import export as export
    from sobervoice.workflows.features import Extraction as Extraction
    from sobervoice.workflows.features import extract_features as extract_features
    from sobervoice.workflows.inspect import inspect as inspect
    from sobervoice.workflows.mix import mix as mix
    from sobervoice.workflows.monitor import monitor as monitor
    from sobervoice.workflows.reproduce_in_car import reproduce_in_car as reproduce_in_car
    from sobervoice.workflows.reproduce_networks import reproduce_networks as reproduce_networks
    from sobervoice.workflows.results import Results as Results
    from sobervoice.workflows.studies import compare as compare
    from sobervoice.workflows.studies import evaluate as evaluate
    from sobervoice.workflows.train import train as train
    from sobervoice.workflows.transformer import FeatureTransformer as FeatureTransformer
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'sobervoice' has no attribute {name!r}")
        if not _MODULE_BY_NAME[name].startswith(_RUNTIME_MODULE_PREFIXES):
            require_extra(
                "serve" if _MODULE_BY_NAME[name].startswith(("server.", "collector.")) else "full", f"`{name}`"
            )
        return getattr(import_module(f"sobervoice.{_MODULE_BY_NAME[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
