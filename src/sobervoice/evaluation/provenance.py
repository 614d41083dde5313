"""The provenance of a study, which is saved as run.json and summarized in the report's methods section."""

import json
import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from sobervoice.data.cabin.cabin import TEST_PART
from sobervoice.data.corpus.mapping import map_utterances
from sobervoice.data.corpus.shortcuts import Shortcut, find_shortcuts
from sobervoice.data.corpus.signal_statistics import measure_signal_statistics
from sobervoice.data.corpus.splits import STUDIED_SPLITS, assign_speaker_folds
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.evaluation.cross_corpus import TRAINING_SPLITS
from sobervoice.evaluation.study import Study
from sobervoice.io.digests import hash_values
from sobervoice.parallel import ComputeConfig
from sobervoice.training.custom_features import get_custom_feature_path
from sobervoice.training.extract import compute_content_digest
from sobervoice.training.recipes import Recipe
from sobervoice.version import __version__

_FORMAT_NAME = "sobervoice study"
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "onnxruntime", "soundfile", "soxr", "av", "torch")


@dataclass(frozen=True)
class RunMetadata:
    """The configuration of a study.

    Attributes:
        command: A command line that repeats the study.
        arguments: Every argument, including those left at their defaults.
        recipes: The recipes that were trained.
        detector: The `description` and `fingerprint` of the detector that was evaluated, if one was given.
        groups: For each `--by` column, the group of every utterance ID.
        shortcuts: The result of `find_corpus_shortcuts`.
    """

    command: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    recipes: Sequence[Recipe] = ()
    detector: Mapping[str, Any] | None = None
    groups: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    shortcuts: Sequence[Shortcut] = ()


def find_corpus_shortcuts(corpus: Corpus, compute: ComputeConfig) -> list[Shortcut]:
    """Return how well each non-vocal property of the recordings predicts the labels of `corpus`."""
    labelled = [
        utterance
        for utterance in corpus.utterances
        if utterance.split in STUDIED_SPLITS and utterance.positive is not None
    ]
    recordings, _ = map_utterances(measure_signal_statistics, labelled, compute, "Looking for shortcuts")
    return find_shortcuts(recordings, assign_speaker_folds(corpus))


def serialize_run(run: RunMetadata, study: Study) -> bytes:
    """Return the content of run.json for `run` and its `study`."""
    corpus = study.corpus
    record = {
        "format": _FORMAT_NAME,
        "command": run.command,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": _get_versions(),
        "arguments": run.arguments,
        "seed": study.seed,
        "label_definition": corpus.definition.model_dump() | {"text": str(corpus.definition)},
        "recipes": [_describe_recipe(recipe) for recipe in run.recipes],
        "not_run": study.not_run,
        "detector": run.detector,
        "conditions": list(study.scores["condition"].unique()),
        "folds": study.get_fold_speakers(),
        "training_speakers": _get_training_speakers(corpus) if run.recipes else {},
        "data": _describe_data(study),
        "shortcuts": list(map(asdict, run.shortcuts)),
    }
    return json.dumps(record, indent=1, default=str).encode()


def _get_versions() -> dict[str, str]:
    return {
        "sobervoice": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{name: distribution.version for name in _LIBRARIES for distribution in metadata.distributions(name=name)},
    }


def _describe_recipe(recipe: Recipe) -> dict[str, Any]:
    """Return the settings of `recipe`, including defaults, and the digests of its user-supplied files."""
    settings = recipe.build_learner().model_dump(mode="json")
    files = {
        str(file): compute_content_digest(file)
        for file in filter(None, map(get_custom_feature_path, recipe.custom_features))
    }
    return recipe.model_dump(mode="json") | {"model": {"kind": recipe.model["kind"], **settings}, "files": files}


def _get_training_speakers(corpus: Corpus) -> dict[str, list[str]]:
    """Return the speakers of each training split. In cross-validation, that is every speaker."""
    speakers = defaultdict(set)
    for utterance in corpus.utterances:
        if utterance.split in TRAINING_SPLITS:
            speakers[utterance.split or "train"].add(utterance.speaker)
    return {split: sorted(names) for split, names in speakers.items()}


def _describe_data(study: Study) -> dict[str, Any]:
    """Return counts and XXH3-128 digests. The audio and label digests ignore the corpus path and the row order."""
    corpus = study.corpus
    utterances = [utterance for utterance in corpus.utterances if utterance.split != "unlisted"]
    utterances.sort(key=lambda utterance: utterance.id)
    file_digests = {path: compute_content_digest(path) for path in {utterance.path for utterance in utterances}}
    labels = [
        (utterance.id, utterance.speaker, utterance.session, utterance.positive, utterance.bac_permille)
        for utterance in utterances
    ]
    return {
        "corpus": corpus.name,
        "utterances": len(utterances),
        "speakers": len({utterance.speaker for utterance in utterances}),
        "audio_digest": hash_values(
            [(file_digests[utterance.path], *utterance.selection_key) for utterance in utterances]
        ),
        "labels_digest": hash_values(labels),
        "files": {str(file): compute_content_digest(file) for file in corpus.files},
        "cabin_recordings": sorted(study.cabin.get_recording_digests(range(TEST_PART + 1))),
    }
