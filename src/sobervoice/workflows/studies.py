"""The workflows of `sobervoice evaluate` and `sobervoice compare`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.conditions import CLEAN, sort_conditions
from sobervoice.data.corpus.read import CorpusSource
from sobervoice.data.corpus.splits import reassign_folds
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.errors import CorpusError, SobervoiceError
from sobervoice.evaluation.cross_corpus import CORPUS_COLUMN, merge_corpora
from sobervoice.evaluation.report.learning import build_learning_section
from sobervoice.evaluation.runner import evaluate_detector, run_study
from sobervoice.io.files import PathLike
from sobervoice.training.custom_features import resolve_feature_set
from sobervoice.training.feature_file import FeatureFile
from sobervoice.training.recipes import Recipe, load_recipe
from sobervoice.workflows.invocation import Invocation
from sobervoice.workflows.results import Results, check_study_output, finalize_study


def evaluate(
    detector: Detector | PathLike,
    corpus: CorpusSource,
    out: PathLike,
    *,
    conditions: str = CLEAN,
    enrol: int = 0,
    by: str | Sequence[str] = (),
    trips: bool = False,
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    noise: PathLike | None = None,
    music: PathLike | None = None,
    talk: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
    cache: bool = True,
) -> Results:
    """Test a detector on speakers that it was not trained on: the test split, or else the whole corpus.

    The corpus is labelled as the detector's training corpus was, unless `positive` or `limit_permille` is given.

    Args:
        detector: A `Detector`, the directory that `train` wrote, or "builtin".
        corpus: A manifest, a directory, a DataFrame or a `Corpus`.
        out: The output directory.
        conditions: The test conditions: `clean`, `paper`, `physical`, or names such as "city,cobble+music10".
        enrol: The number of baseline recordings on which to enrol each test speaker. They are not scored.
        by: Corpus columns, each of which adds a table with one row per value.
        trips: Whether to also stream each test session through the monitor, as a simulated trip.
        positive: The label of the positive class, as for `read_corpus`.
        limit_permille: The blood alcohol in per mille above which an utterance is positive.
        breath_ratio: The blood-to-breath ratio by which breath readings are converted.
        columns: The table's heading for each column, such as `{"path": "Recording"}`.
        tier: The participant's tier in TextGrids.
        microphone: For ALC, "headset" or "far".
        noise: A directory of recordings that replace the generated road noise.
        music: A directory of songs, for the conditions with music.
        talk: A directory of other people's speech, for passengers and talk radio.
        seed: The seed of all random choices.
        jobs: The number of processes, or None for one per core.
        cluster: The address of a Dask scheduler to run on.
        device: The device on which networks train: "auto", "cpu", "cuda" or "cuda:N".
        cache: Whether to keep extracted features on disk for the next run.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> from sobervoice import train
        >>> from sobervoice.workflows.demo import CORPUS
        >>> detector = train(CORPUS, recipe="svm-clean", positive="simulated", jobs=1)
        >>> with TemporaryDirectory() as out:
        ...     list(evaluate(detector, CORPUS, out, jobs=1).table["condition"])
        ['clean']
    """
    invocation = Invocation(evaluate, locals())
    loaded_detector = Detector.of(detector)
    cabin, condition_names = _resolve_conditions(conditions, invocation)
    loaded_corpus = invocation.read_corpus(corpus, inherit=loaded_detector.definition)
    groups = _read_groups(loaded_corpus, by)
    check_study_output(invocation, loaded_corpus)
    study = evaluate_detector(
        loaded_detector, loaded_corpus, cabin, condition_names, invocation.compute, enrol=enrol, trips=trips
    )
    return finalize_study(study, invocation, detector=_describe_detector(loaded_detector), groups=groups)


def compare(
    corpus: CorpusSource,
    recipes: str | Sequence[PathLike | Recipe],
    out: PathLike,
    *,
    conditions: str = CLEAN,
    enrol: int = 0,
    by: str | Sequence[str] = (),
    trips: bool = False,
    folds: int | str | None = None,
    test: CorpusSource | Sequence[CorpusSource] | None = None,
    test_positive: str | None = None,
    test_columns: Mapping[str, str] | None = None,
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    noise: PathLike | None = None,
    music: PathLike | None = None,
    talk: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
    cache: bool = True,
) -> Results:
    """Train and test recipes on the same speakers: the corpus's splits, or else four folds.

    Args:
        corpus: A manifest, a directory, a DataFrame or a `Corpus`.
        recipes: Recipe names or TOML files, as a sequence or a comma-separated string.
        out: The output directory.
        conditions: The test conditions: `clean`, `paper`, `physical`, or names such as "city,cobble+music10".
        enrol: The number of baseline recordings on which to enrol each test speaker. They are not scored.
        by: Corpus columns, each of which adds a table with one row per value.
        trips: Whether to also stream each test session through the monitor, as a simulated trip.
        folds: The number of speaker folds, which override the corpus's splits, or "speaker" for leave-one-out.
        test: Corpora to test on, after training on `corpus`.
        test_positive: The positive label of the `test` corpora, if it differs from `positive`.
        test_columns: The column mapping of the `test` corpora, if it differs from `columns`.
        positive: The label of the positive class, as for `read_corpus`.
        limit_permille: The blood alcohol in per mille above which an utterance is positive.
        breath_ratio: The blood-to-breath ratio by which breath readings are converted.
        columns: The table's heading for each column, such as `{"path": "Recording"}`.
        tier: The participant's tier in TextGrids.
        microphone: For ALC, "headset" or "far".
        noise: A directory of recordings that replace the generated road noise.
        music: A directory of songs, for the conditions with music.
        talk: A directory of other people's speech, for passengers and talk radio.
        seed: The seed of all random choices.
        jobs: The number of processes, or None for one per core.
        cluster: The address of a Dask scheduler to run on.
        device: The device on which networks train: "auto", "cpu", "cuda" or "cuda:N".
        cache: Whether to keep extracted features on disk for the next run.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> from sobervoice.workflows.demo import CORPUS
        >>> with TemporaryDirectory() as out:
        ...     compare(CORPUS, "svm-clean", out, folds=3, positive="simulated", jobs=1).scores["fold"].nunique()
        3
    """
    invocation = Invocation(compare, locals())
    loaded_recipes = _load_recipes(recipes)
    test_sources: list[Any] = [] if test is None else list(test) if isinstance(test, list | tuple) else [test]
    if test_sources and folds is not None:
        raise SobervoiceError("--folds cross-validates one corpus, and --test tests on another; give only one.")
    if not test_sources and (test_positive or test_columns):
        raise SobervoiceError("--test-positive and --test-column describe the corpus of --test; give --test too.")
    cabin, condition_names = _resolve_conditions(conditions, invocation)
    loaded_corpus = invocation.read_corpus(corpus)
    if folds is not None:
        loaded_corpus = reassign_folds(loaded_corpus, folds)
    groups = {}
    if test_sources:
        overrides: dict[str, Any] = {"positive": test_positive, "limit_permille": None} if test_positive else {}
        read = partial(invocation.read_corpus, inherit=loaded_corpus.definition, **overrides)
        test_corpora = [_read_test_corpus(read, source, test_columns) for source in test_sources]
        loaded_corpus = merge_corpora(loaded_corpus, test_corpora)
        groups = _read_groups(loaded_corpus, CORPUS_COLUMN)
    groups |= _read_groups(loaded_corpus, by)
    check_study_output(invocation, loaded_corpus, loaded_recipes)
    for recipe in loaded_recipes:
        _check_custom_features(recipe, loaded_corpus, alters_audio=trips or list(condition_names) != [CLEAN])
    study = run_study(
        loaded_corpus, loaded_recipes, cabin, condition_names, invocation.compute, enrol=enrol, trips=trips
    )
    extra_sections = [build_learning_section(study.histories)] if study.histories else []
    return finalize_study(study, invocation, recipes=loaded_recipes, groups=groups, extra_sections=extra_sections)


def _describe_detector(detector: Detector) -> dict[str, str]:
    description = "the built-in detector"
    if isinstance(detector.backend, TrainedBackend):
        training = detector.backend.metadata.trained_on
        description = f"{training.recipe}, trained on {training.corpus}"
    return {"description": description, "fingerprint": detector.fingerprint}


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _load_recipes(sources: str | Sequence[PathLike | Recipe]) -> list[Recipe]:
    recipes = [load_recipe(source) for source in (_split_names(sources) if isinstance(sources, str) else sources)]
    if not recipes:
        raise SobervoiceError("--recipes is empty; name at least one, such as --recipes svm-clean,light.")
    name, count = Counter(recipe.name for recipe in recipes).most_common(1)[0]
    if count > 1:
        raise SobervoiceError(f"--recipes has {count} recipes named {name}; give each once, or rename a recipe file.")
    return recipes


def _read_test_corpus(read: Callable[..., Corpus], source: CorpusSource, columns: Mapping[str, str] | None) -> Corpus:
    """Read `source` with `columns` or, without them, with the training corpus's mapping or the default headings."""
    if columns:
        return read(source, columns=columns)
    try:
        return read(source)
    except CorpusError:
        with suppress(CorpusError):
            return read(source, columns=None)
        raise


def _check_custom_features(recipe: Recipe, corpus: Corpus, *, alters_audio: bool) -> None:
    for features in map(resolve_feature_set, recipe.custom_features):
        if not features.names:
            raise SobervoiceError(f"Recipe {recipe.name}: its function returns no features; return at least one.")
        if isinstance(features, FeatureFile):
            if alters_audio or recipe.training.conditions != CLEAN or recipe.training.rooms:
                raise SobervoiceError(
                    f"Recipe {recipe.name}: {features.path.name} describes the audio without added noise; train and "
                    "test it in the condition clean and without --trips, or compute the features with a function."
                )
            features.validate_corpus(corpus)


def _read_groups(corpus: Corpus, columns: str | Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the group label of every utterance ID, for each of `columns`."""
    return {
        column: {utterance_id: _format_group_label(value) for utterance_id, value in corpus.get_column(column).items()}
        for column in ([columns] if isinstance(columns, str) else columns)
    }


def _format_group_label(value: object) -> str:
    if value is None:
        return "(blank)"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _resolve_conditions(conditions: str, invocation: Invocation) -> tuple[Cabin, Sequence[str]]:
    if conditions in ("paper", "physical"):
        cabin = invocation.build_cabin(conditions)
        return cabin, cabin.conditions
    return invocation.build_cabin(), sort_conditions(_split_names(conditions) or [CLEAN])
