"""The workflow of `sobervoice explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.corpus.read import CorpusSource
from sobervoice.data.corpus.splits import DEFAULT_FOLD_COUNT, STUDIED_SPLITS
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.detection.profile import Profile
from sobervoice.errors import SobervoiceError
from sobervoice.evaluation.enrolment import BUILTIN_ENROLMENT_COUNT, build_profile, choose_enrolment
from sobervoice.evaluation.explain.attribution import (
    Attributions,
    compute_attributions,
    compute_marker_correlations,
    group_by_fold,
    train_fold_probes,
)
from sobervoice.evaluation.explain.occlusion import MAX_DURATION_S, OcclusionResult, compute_occlusion
from sobervoice.evaluation.explain.probes import MarkerProbe, Probe, Scorer, WeightProbe, create_probe
from sobervoice.evaluation.projection import sample_utterances
from sobervoice.evaluation.report.explain import (
    build_correlation_section,
    build_family_section,
    build_occlusion_section,
)
from sobervoice.evaluation.report.files import list_report_files, render_report
from sobervoice.evaluation.report.page import Report, Section
from sobervoice.evaluation.within_person import measure_markers
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import DirectoryOutput
from sobervoice.parallel import ComputeConfig
from sobervoice.training.recipes import Recipe, list_built_in_recipes, load_recipe
from sobervoice.version import __version__
from sobervoice.workflows.features import normalize_sources, wrap_audio_file
from sobervoice.workflows.invocation import Invocation

_OUTPUT = DirectoryOutput(
    "explain",
    list_report_files(
        ["families", "moments-*"], ["families", "families-by-fold", "features", "markers", "moments", "recordings"]
    ),
)

_MAX_RECORDINGS = 50  # Each recording gets a figure.
_MAX_CORPUS_UTTERANCES = 240
_EXTREME_EXAMPLE_COUNT = 2  # The number of highest scores, and of lowest scores, that get a figure.


@dataclass(frozen=True)
class Explanation:
    """The results of `explain`.

    Attributes:
        folder: The output directory.
        notes: The caveats at the top of the report.
        tables: The content of each tables/NAME.csv, by name.
    """

    folder: Path
    notes: tuple[str, ...]
    tables: Mapping[str, pd.DataFrame] = field(repr=False)

    @property
    def families(self) -> pd.DataFrame:
        """Each feature `family` and its `share` in percent, in descending order."""
        return self.tables["families"]

    @property
    def moments(self) -> pd.DataFrame:
        """The `effect` on the score of each interval from `start_s` to `end_s` of each `recording`."""
        return self.tables["moments"]


def explain(
    detector: Detector | PathLike,
    sources: CorpusSource | Sequence[PathLike],
    out: PathLike,
    *,
    profile: Profile | PathLike | None = None,
    folds: int | str = DEFAULT_FOLD_COUNT,
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: bool = True,
) -> Explanation:
    """Report which feature families a detector relies on, and which intervals of recordings affect its score.

    Args:
        detector: A `Detector`, the directory that `train` wrote, or "builtin".
        sources: A corpus, or recordings. For a corpus, the highest and lowest scoring utterances are plotted.
        out: The output directory.
        profile: The speaker's profile. The built-in detector needs it, unless a corpus has baseline recordings.
        folds: For a corpus, the number of speaker folds over which stability is measured, or "speaker".
        positive: The label of the positive class, as for `read_corpus`.
        limit_permille: The blood alcohol in per mille above which an utterance is positive.
        breath_ratio: The blood-to-breath ratio by which breath readings are converted.
        columns: The table's heading for each column, such as `{"path": "Recording"}`.
        tier: The participant's tier in TextGrids.
        microphone: For ALC, "headset" or "far".
        seed: The seed of all random choices.
        jobs: The number of processes, or None for one per core.
        cluster: The address of a Dask scheduler to run on.
        cache: Whether to keep extracted features on disk for the next run.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> from sobervoice import train
        >>> from sobervoice.workflows.demo import CORPUS
        >>> detector = train(CORPUS, recipe="svm-clean", positive="simulated", jobs=1)
        >>> with TemporaryDirectory() as out:
        ...     list(explain(detector, CORPUS.parent / "voice01" / "day1-01.opus", out, jobs=1).moments)
        ['recording', 'start_s', 'end_s', 'effect']
    """
    invocation = Invocation(explain, locals())
    loaded_detector = Detector.of(detector)
    probe = create_probe(loaded_detector)
    corpus, is_corpus = _read_sources(sources, invocation, loaded_detector)
    _OUTPUT.check_target(out, [*corpus.input_paths, None if isinstance(profile, Profile) else profile])
    default_scorer = Scorer(loaded_detector, None if profile is None else Profile.resolve(profile))
    utterances, scorers = _select_utterances(corpus, is_corpus, default_scorer, probe, seed)
    if is_corpus and folds == DEFAULT_FOLD_COUNT:
        folds = min(DEFAULT_FOLD_COUNT, len({utterance.speaker for utterance in utterances}))
    fold_utterances = group_by_fold(utterances, corpus, folds) if is_corpus and folds != 1 else {}
    attributions = compute_attributions(probe, utterances, scorers, invocation.compute)
    if attributions.contributions.empty:
        first = utterances[0]
        reading = loaded_detector.detect(first.load(), RATE_HZ, profile=scorers[first.id].profile, traits=first.traits)
        raise SobervoiceError(f"{first.id}: there is no score to explain. {reading.reason}")
    notes = list(corpus.notes)
    if unscored := [utterance.id for utterance in utterances if utterance.id not in attributions.scores]:
        notes.append(f"Left out, since they get no score: {format_items(unscored)}.")
    sections: list[Section | None]
    if is_corpus:
        recipe = _find_retrainable_recipe(loaded_detector, probe)
        fold_probes = (
            dict(train_fold_probes(recipe, corpus, folds, invocation.build_cabin(), invocation.compute))
            if recipe
            else {}
        )
        sections = [
            _explain_corpus_families(probe, attributions, fold_utterances, fold_probes, scorers, invocation.compute),
            _explain_marker_correlations(attributions, utterances, fold_utterances, invocation.compute),
        ]
    else:
        shares = attributions.compute_shares(of_variance=False)
        method_text = "A share is that of the family's part in these recordings' scores, whatever its sign."
        sections = [build_family_section(probe, shares, pd.DataFrame(), method_text)]
    examples = _select_examples(utterances, attributions, is_corpus)
    occlusions, occlusion_notes = _occlude_examples(examples, scorers, invocation.compute)
    notes += occlusion_notes
    if occlusions:
        sections.append(build_occlusion_section(occlusions, probe, attributions))
    report = Report(
        f"What the detector of '{loaded_detector.state}' relies on",
        "This describes the detector, not the speaker and not alcohol: it shows what moves the score in these "
        "recordings, which may be a shortcut.",
        {"Recordings": f"{len(attributions.scores):,}", "Drawn": str(len(occlusions)), "sobervoice": __version__},
        notes,
        [section for section in sections if section],
    )
    _OUTPUT.write_files(out, render_report(report, invocation.compute))
    return Explanation(Path(out), tuple(notes), report.to_data_frames())


def _read_sources(
    sources: CorpusSource | Sequence[PathLike], invocation: Invocation, detector: Detector
) -> tuple[Corpus, bool]:
    """Return `sources` as a `Corpus`, and whether they are a corpus. A few recordings of one speaker are not."""
    corpora = [
        wrap_audio_file(source) or invocation.read_corpus(source, labelled=False, inherit=detector.definition)
        for source in normalize_sources(sources)
    ]
    if len(corpora) == 1 and corpora[0].name:
        speakers = [utterance.speaker for utterance in corpora[0].utterances if utterance.split in STUDIED_SPLITS]
        if len(set(speakers)) > 1 or len(speakers) > _MAX_RECORDINGS:
            return corpora[0], True
    utterances = tuple({utterance.id: utterance for corpus in corpora for utterance in corpus.utterances}.values())
    if len(utterances) > _MAX_RECORDINGS:
        raise SobervoiceError(f"{len(utterances):,} recordings are too many to plot; give at most {_MAX_RECORDINGS}.")
    return replace(corpora[0], utterances=utterances, notes=()), False


def _select_utterances(
    corpus: Corpus, is_corpus: bool, default_scorer: Scorer, probe: Probe, seed: int
) -> tuple[list[Utterance], dict[str, Scorer]]:
    """Return the utterances to explain, and their scorers by ID. The built-in detector enrols the speakers first."""
    utterances = [utterance for utterance in corpus.utterances if utterance.split in STUDIED_SPLITS or not is_corpus]
    scorer_by_speaker = {utterance.speaker: default_scorer for utterance in utterances}
    if isinstance(probe, MarkerProbe) and default_scorer.profile is None:
        detector = default_scorer.detector
        enrolment = choose_enrolment(corpus, utterances, BUILTIN_ENROLMENT_COUNT, seed)
        scorer_by_speaker = {
            speaker: Scorer(detector, profile)
            for speaker, baseline in enrolment.baselines.items()
            if (profile := build_profile(detector, baseline))
        }
        utterances = [utterance for utterance in enrolment.scored if utterance.speaker in scorer_by_speaker]
        if not utterances:
            raise SobervoiceError(
                "The built-in detector compares speech with a profile; give --profile, or a corpus whose speakers "
                "have enough baseline speech to enrol."
            )
    if is_corpus:
        utterances = sample_utterances(utterances, _MAX_CORPUS_UTTERANCES, seed)
    return utterances, {utterance.id: scorer_by_speaker[utterance.speaker] for utterance in utterances}


def _find_retrainable_recipe(detector: Detector, probe: Probe) -> Recipe | None:
    """Return the built-in linear recipe of `detector`, if it still has the detector's features."""
    if not (isinstance(probe, WeightProbe) and isinstance(detector.backend, TrainedBackend)):
        return None
    name = detector.backend.metadata.trained_on.recipe
    if name not in list_built_in_recipes():
        return None
    recipe = load_recipe(name)
    return recipe if recipe.features == list(probe.model.features) else None


def _explain_corpus_families(
    probe: Probe,
    attributions: Attributions,
    fold_utterances: Mapping[str, Sequence[Utterance]],
    fold_probes: Mapping[str, Probe],
    scorers: Mapping[str, Scorer],
    compute: ComputeConfig,
) -> Section:
    """Return the section on families, with each fold measured by its own probe if there are `fold_probes`."""
    fold_shares = {}
    for fold, utterances in sorted(fold_utterances.items()):
        if fold_probes:
            fold_attributions = compute_attributions(fold_probes[fold], utterances, scorers, compute)
        else:
            fold_attributions = attributions.select_utterances(utterances)
        fold_shares[fold] = fold_attributions.compute_shares()
    text = "A share is the part of the score's variance over the corpus that the family accounts for."
    if fold_probes:
        text += " For each fold of speakers, the recipe was trained again on the others and measured on that fold."
    elif fold_shares:
        text += " The folds are groups of speakers, each measured with this same detector."
    return build_family_section(probe, attributions.compute_shares(), pd.DataFrame(fold_shares), text)


def _explain_marker_correlations(
    attributions: Attributions,
    utterances: Sequence[Utterance],
    fold_utterances: Mapping[str, Sequence[Utterance]],
    compute: ComputeConfig,
) -> Section | None:
    correlate = partial(compute_marker_correlations, attributions.scores, measure_markers(utterances, compute))
    fold_correlations = pd.DataFrame({fold: correlate(members) for fold, members in fold_utterances.items()})
    return build_correlation_section(correlate(utterances), fold_correlations)


def _select_examples(utterances: Sequence[Utterance], attributions: Attributions, is_corpus: bool) -> list[Utterance]:
    """Return the scored utterances to plot: for a corpus those with extreme scores, and otherwise all."""
    ids = list(attributions.scores.index)
    if is_corpus:
        ranked = list(attributions.scores.sort_values(ascending=False).index)
        ids = list(dict.fromkeys([*ranked[:_EXTREME_EXAMPLE_COUNT], *ranked[-_EXTREME_EXAMPLE_COUNT:]]))
    utterance_by_id = {utterance.id: utterance for utterance in utterances}
    return [utterance_by_id[utterance_id] for utterance_id in ids]


def _occlude_examples(
    utterances: Sequence[Utterance], scorers: Mapping[str, Scorer], compute: ComputeConfig
) -> tuple[list[OcclusionResult], list[str]]:
    """Return the occlusion results of `utterances`, and notes on those that were truncated or skipped."""
    results, notes = [], []
    max_sample_count = MAX_DURATION_S * RATE_HZ
    for utterance in utterances:
        samples = utterance.load()
        if len(samples) > max_sample_count:
            notes.append(f"{utterance.id}: moments are found in its first {MAX_DURATION_S} s alone.")
        result = compute_occlusion(utterance, samples[:max_sample_count], scorers[utterance.id], compute)
        if np.isnan(result.effects).all():
            notes.append(
                f"{utterance.id}: no moments are drawn, since it has too little speech to be scored without one."
            )
        else:
            results.append(result)
    return results, notes
