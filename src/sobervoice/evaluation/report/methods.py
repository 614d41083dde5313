"""The report's methods paragraph, and its table of shortcuts: non-vocal properties that predict the label."""

from pathlib import PureWindowsPath

import pandas as pd

from sobervoice.data.bootstrap import RESAMPLE_COUNT
from sobervoice.data.cabin.conditions import CLEAN, parse_condition
from sobervoice.data.corpus.splits import STUDIED_SPLITS
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.provenance import RunMetadata
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Table
from sobervoice.evaluation.study import Study
from sobervoice.training.recipes import Recipe
from sobervoice.version import __version__

_LEARNER_PHRASES = {"ridge": "ridge regression", "svm": "a linear SVM", "finetune": "a fine-tuned speech encoder"}
_AUGMENTATION_PHRASES = {"clean": "on clean speech", "road": "with added road noise", "all": "with added cabin sound"}
_TRIPS_SENTENCE = "Each test session was also joined into one drive and played through the streaming monitor."


def build_methods_section(run: RunMetadata, study: Study, metrics: Metrics) -> Section:
    """Return a methods paragraph for a paper, generated from `run`, `study` and `metrics`."""
    sentences = [
        _describe_data(study, metrics),
        str(study.corpus.definition),
        _describe_protocol(run, study),
        *(_describe_recipe(recipe) for recipe in run.recipes if recipe.name in metrics.recipes),
        _describe_test_conditions(study, metrics),
        _describe_enrolment(metrics),
        "" if study.trips is None else _TRIPS_SENTENCE,
        "The main measure is unweighted average recall (UAR) over utterances; 95 % confidence intervals are "
        f"percentiles of {RESAMPLE_COUNT:,} bootstrap resamples of the test speakers.",
        _describe_shortcuts(run),
        f"All analyses used sobervoice {__version__} with seed {study.seed}.",
    ]
    text = " ".join(filter(None, sentences)) + "\n\nrun.json has the command, versions, recipes, folds and digests."
    records = [
        (shortcut.name, shortcut.uar, "yes" if shortcut.gives_label_away else "no") for shortcut in run.shortcuts
    ]
    frame = pd.DataFrame(records, columns=["Shortcut", "UAR", "Gives the label away"])
    table = Table("UAR of each property alone, cross-validated by speaker.", frame, name="shortcuts")
    return Section("Methods", text, [table] if records else [])


def _describe_data(study: Study, metrics: Metrics) -> str:
    utterances = [utterance for utterance in study.corpus.utterances if utterance.split in STUDIED_SPLITS]
    speaker_count = len({utterance.speaker for utterance in utterances})
    scored = metrics.summary.iloc[0]
    return (
        f"The data ({study.corpus.name}) were {len(utterances):,} utterances from "
        f"{speaker_count:,} speakers, resampled to 16 kHz; {scored['utterances']:,} "
        f"utterances ({scored['positives']:,} positive) from {scored['speakers']:,} speakers were scored."
    )


def _describe_protocol(run: RunMetadata, study: Study) -> str:
    if run.detector:
        return (
            f"The detector ({run.detector['description']}) was fixed beforehand, and nothing was fitted to these data."
        )
    folds = study.get_fold_speakers()
    if len(folds) == 1:
        design = "Models were tested on " + ("other corpora" if run.arguments.get("test") else "a fixed test split")
    elif all(len(speakers) == 1 for speakers in folds.values()):
        design = f"Models were tested by leave-one-speaker-out cross-validation ({len(folds)} folds, scores pooled)"
    else:
        design = f"Models were tested by speaker-independent {len(folds)}-fold cross-validation (scores pooled)"
    return (
        f"{design}. Hyperparameters, calibration and thresholds were set on held-out training speakers; test speakers "
        "played no part."
    )


def _describe_recipe(recipe: Recipe) -> str:
    settings = recipe.build_learner().model_dump()
    learner = (
        _LEARNER_PHRASES.get(recipe.model["kind"])
        or settings.get("classifier")
        or f"a {settings.get('architecture')} network"
    )
    names = [PureWindowsPath(name).name for name in recipe.features]  # A Windows path accepts both separators.
    features = f" on the features {' and '.join(names)}" if names else ""
    augmentation = _AUGMENTATION_PHRASES[recipe.training.conditions]
    return f"The recipe {recipe.name} is {learner}{features}, trained {augmentation}."


def _describe_test_conditions(study: Study, metrics: Metrics) -> str:
    if metrics.conditions == [CLEAN]:
        return "No noise was added to the test utterances."
    conditions = list(map(parse_condition, metrics.conditions))
    degradations = []
    if any(condition.road for condition in conditions):
        degradations.append("simulated road noise" if study.cabin.noise is None else "recorded road noise")
    if any(condition.room for condition in conditions):
        degradations.append("simulated rooms")
    suffix = f", with {' and '.join(degradations)}" if degradations else ""
    return f"Test utterances were scored in the conditions {', '.join(metrics.conditions)}{suffix}."


def _describe_enrolment(metrics: Metrics) -> str:
    if not (count := metrics.test_scores.get("baseline_clips", pd.Series([0])).max()):
        return ""
    recordings = "one baseline recording, which was" if count == 1 else f"up to {count} baseline recordings, which were"
    return f"Each test speaker was enrolled on {recordings} not scored."


def _describe_shortcuts(run: RunMetadata) -> str:
    if not run.shortcuts:
        return ""
    uars = ", ".join(f"{shortcut.name} {shortcut.uar:.1f}" for shortcut in run.shortcuts)
    predictive = ", ".join(shortcut.name for shortcut in run.shortcuts if shortcut.gives_label_away)
    conclusion = f"these give the label away: {predictive}" if predictive else "none is reliably above chance"
    return (
        f"As a check for shortcuts, properties other than the voice were each used alone (UAR: {uars}); {conclusion}."
    )
