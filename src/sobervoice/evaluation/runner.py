"""Execution of a study: scoring test speakers with a given detector, or with detectors trained for each fold."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.leaks import validate_no_leaks
from sobervoice.data.corpus.splits import STUDIED_SPLITS, Partition, build_partitions, has_test_split
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.detector import Detector
from sobervoice.detection.segment_table import SegmentMeasurements
from sobervoice.errors import CorpusError, NotApplicableError, SobervoiceError
from sobervoice.evaluation.accumulation import compute_accumulation_table
from sobervoice.evaluation.enrolment import BUILTIN_ENROLMENT_COUNT, choose_enrolment
from sobervoice.evaluation.scoring import SpeakerScores, build_enrolled_speaker, measure_clip
from sobervoice.evaluation.study import Study
from sobervoice.evaluation.trips import MonitorSetups, simulate_trips
from sobervoice.io.files import create_scratch_directory
from sobervoice.parallel import ComputeConfig
from sobervoice.training.detector import (
    compute_audio_digest,
    compute_speaker_digest,
    delete_checkpoints,
    describe_clips,
    get_session_id,
    train_recipe,
)
from sobervoice.training.extract import map_clips
from sobervoice.training.recipes import Recipe
from sobervoice.training.remaining_time import RemainingTimeEstimator

_ENROLMENT_COUNTS = (0, 1, 2, 3, 5, 10, 20)  # The points of the curve of UAR against enrolment size.


def run_study(
    corpus: Corpus,
    recipes: Sequence[Recipe],
    cabin: Cabin,
    conditions: Sequence[str],
    compute: ComputeConfig,
    *,
    enrol: int = 0,
    trips: bool = False,
) -> Study:
    """Train all `recipes` on the same speakers of `corpus`, and test them on the same clips in `conditions`.

    `enrol` is the number of enrolment utterances per test speaker. `trips` also runs each session through the monitor.
    """
    builder = _StudyBuilder(corpus, cabin, conditions, compute, enrol, trips)
    folds = build_partitions(corpus)
    validate_no_leaks(corpus, compute)
    for condition in conditions:  # Missing songs, noise recordings or talkers raise here, before any training.
        cabin.among(folds[0].test).draw_clip(folds[0].test[0], condition, TEST_PART)
    not_run: dict[str, str] = {}
    histories: dict[str, list[dict[str, object]]] = defaultdict(list)
    checkpoints = []
    progress = RemainingTimeEstimator([recipe.name for recipe in recipes], len(folds))
    for partition in folds:
        with create_scratch_directory() as fold_directory:
            detectors = {}
            for recipe in recipes:
                if recipe.name in not_run:
                    continue
                recipe_directory = Path(tempfile.mkdtemp(dir=fold_directory))
                try:
                    backend, fit = train_recipe(recipe, corpus, partition, cabin, compute, recipe_directory)
                except NotApplicableError as reason:
                    not_run[recipe.name] = str(reason)
                    progress.skip_recipe(recipe.name)
                else:
                    detectors[recipe.name] = Detector(backend)
                    histories[recipe.name] += [{"fold": partition.name, **epoch} for epoch in fit.history]
                    checkpoints.append(fit.checkpoint)
                    progress.report_trained(recipe.name)
            if not detectors:
                raise CorpusError(f"No recipe can run on {corpus.name}: {next(iter(not_run.values()))}")
            controls = _select_fold_controls(corpus, partition, is_cross_validation=len(folds) > 1)
            builder.score_fold(detectors, [*partition.test, *controls], partition.name)
    delete_checkpoints(checkpoints)
    return builder.build_study(not_run, {name: pd.DataFrame(rows) for name, rows in histories.items() if rows})


def evaluate_detector(
    detector: Detector,
    corpus: Corpus,
    cabin: Cabin,
    conditions: Sequence[str],
    compute: ComputeConfig,
    *,
    enrol: int = 0,
    trips: bool = False,
) -> Study:
    """Test `detector` on the test split of `corpus` or, without one, on all of it.

    The other parameters are those of `run_study`.

    Raises:
        CorpusError: If there is nothing to test on, or the detector was trained on a test speaker or recording.
    """
    splits = ("test",) if has_test_split(corpus) else STUDIED_SPLITS
    utterances = [utterance for utterance in corpus.utterances if utterance.split in splits]
    utterances.sort(key=lambda utterance: utterance.id)
    if not utterances:
        raise CorpusError(f"{corpus.name} has no utterances to test on; set the split of some rows to test.")
    if not isinstance(detector.backend, TrainedBackend):
        enrol = enrol or BUILTIN_ENROLMENT_COUNT
        builder = _StudyBuilder(corpus, cabin.select_for_testing(()), conditions, compute, enrol, trips)
        builder.notes.append(
            f"The built-in detector needs {detector.min_speech_s:g} s of speech for a verdict, so see its figures for "
            "several clips together. Its score is a z-score, which is 0 for no change: read AUC, not UAR or Cllr."
        )
        builder.score_fold({"builtin": detector}, [*utterances, *_select_controls(corpus)], "test")
        return builder.build_study({}, {})
    training = detector.backend.metadata.trained_on
    _validate_unseen_speakers(utterances, corpus, set(training.speakers))
    validate_no_leaks(corpus, compute)
    _validate_unseen_recordings(utterances, set(training.audio))
    builder = _StudyBuilder(
        corpus, cabin.select_for_testing(training.cabin_recordings), conditions, compute, enrol, trips
    )
    if detector.state != corpus.state:
        builder.notes.append(f"The detector was trained on the state '{detector.state}', not on '{corpus.state}'.")
    controls = [
        control for control in _select_controls(corpus) if compute_speaker_digest(control) not in training.speakers
    ]
    builder.score_fold({training.recipe: detector}, [*utterances, *controls], "test")
    return builder.build_study({}, {})


def _validate_unseen_speakers(utterances: Sequence[Utterance], corpus: Corpus, training_digests: set[str]) -> None:
    speakers = {utterance.speaker for utterance in utterances if compute_speaker_digest(utterance) in training_digests}
    if speakers:
        raise CorpusError(
            f"The detector was trained on these speakers of {corpus.name}: {format_items(sorted(speakers))}. Test on "
            "other speakers, or cross-validate with `sobervoice compare`; if they are different people, rename them."
        )


def _validate_unseen_recordings(utterances: Sequence[Utterance], training_digests: set[str]) -> None:
    if ids := [utterance.id for utterance in utterances if compute_audio_digest(utterance) in training_digests]:
        raise CorpusError(f"The detector was trained on these recordings: {format_items(ids)}. Test on other speakers.")


def _select_controls(corpus: Corpus) -> list[Utterance]:
    return [utterance for utterance in corpus.utterances if utterance.split == "control"]


def _select_fold_controls(corpus: Corpus, partition: Partition, *, is_cross_validation: bool) -> list[Utterance]:
    """Return the control utterances of unseen speakers; in cross-validation, only of the fold's test speakers."""
    test_speakers = {utterance.speaker for utterance in partition.test}
    return [
        control
        for control in _select_controls(corpus)
        if control.speaker not in partition.groups and (not is_cross_validation or control.speaker in test_speakers)
    ]


@dataclass
class _StudyBuilder:
    """An accumulator of a study's scores, trips and notes over its folds."""

    corpus: Corpus
    cabin: Cabin
    conditions: Sequence[str]
    compute: ComputeConfig
    enrolment_count: int
    with_trips: bool

    def __post_init__(self) -> None:
        if not isinstance(self.enrolment_count, int) or self.enrolment_count < 0:
            raise SobervoiceError(f"--enrol is {self.enrolment_count!r}; give the number of baseline clips, 1 or more.")
        self.notes = list(self.corpus.notes)
        self._trip_tables: list[pd.DataFrame] = []
        self._scores_by_recipe: dict[str, list[SpeakerScores]] = defaultdict(list)

    def score_fold(self, detectors: Mapping[str, Detector], utterances: Sequence[Utterance], fold: str) -> None:
        """Enrol the speakers of `utterances`, and score the remainder in every condition with each detector."""
        enrolment = choose_enrolment(self.corpus, utterances, self.enrolment_count, self.cabin.seed)
        self.notes += enrolment.notes
        cabin = self.cabin.among(utterances)
        test_clips = [
            cabin.draw_clip(utterance, condition, TEST_PART)
            for utterance in enrolment.scored
            for condition in self.conditions
        ]
        enrolled = [utterance for baseline in enrolment.baselines.values() for utterance in baseline]
        measure = partial(measure_clip, list(detectors.values()), bool(self.enrolment_count))
        measurements = list(map_clips(measure, [*test_clips, *map(Clip, enrolled)], self.compute, "Testing"))
        enrolled_measurements = dict(zip(enrolled, measurements[len(test_clips) :], strict=True))
        monitor_setups: dict[str, MonitorSetups] = defaultdict(dict)
        for detector_index, (recipe, detector) in enumerate(detectors.items()):
            self._add_training_notes(recipe, detector)
            metadata = describe_clips(test_clips).assign(fold=fold)
            metadata.insert(0, "recipe", recipe)
            for speaker, rows in metadata.groupby("speaker", sort=False):
                baseline = enrolment.baselines.get(str(speaker), ())
                scores = self._score_speaker(
                    detector,
                    [measurements[index][detector_index] for index in rows.index],
                    rows,
                    [enrolled_measurements[utterance][detector_index] for utterance in baseline],
                    list(map(get_session_id, baseline)),
                )
                self._scores_by_recipe[recipe].append(scores)
                monitor_setups[str(speaker)][recipe] = detector, scores.speaker
        if self.with_trips:
            trips = simulate_trips(enrolment.scored, monitor_setups, cabin, self.conditions, self.compute)
            self._trip_tables.append(trips)

    def build_study(self, not_run: Mapping[str, str], histories: Mapping[str, pd.DataFrame]) -> Study:
        """Return the study of all folds, without the recipes in `not_run`, which failed in at least one."""
        by_recipe = [speakers for recipe, speakers in self._scores_by_recipe.items() if recipe not in not_run]
        scores = pd.concat([speaker.rows for speakers in by_recipe for speaker in speakers], ignore_index=True)
        evidence = pd.concat(
            [compute_accumulation_table(speakers, self.cabin.seed) for speakers in by_recipe], ignore_index=True
        )
        trips = None
        if self._trip_tables:
            trips = pd.concat(self._trip_tables, ignore_index=True)
            trips = trips[~trips["recipe"].isin(not_run)]
        notes = tuple(dict.fromkeys(self.notes))
        return Study(self.corpus, self.cabin, self.cabin.seed, scores, evidence, notes, not_run, histories, trips=trips)

    def _add_training_notes(self, recipe: str, detector: Detector) -> None:
        """Add the notes of the recipe's detector in the first fold."""
        if recipe not in self._scores_by_recipe and isinstance(detector.backend, TrainedBackend):
            notes = detector.backend.metadata.notes
            self.notes += [f"{recipe}: {note}" for note in notes if note not in self.corpus.notes]

    def _score_speaker(
        self,
        detector: Detector,
        clips: Sequence[Sequence[SegmentMeasurements]],
        metadata: pd.DataFrame,
        baseline_clips: Sequence[Sequence[SegmentMeasurements]],
        baseline_sessions: Sequence[str],
    ) -> SpeakerScores:
        """Score `clips` with the full enrolment, and add a column `score_enrol_N` for each enrolment size up to it."""
        smaller_counts = [count for count in _ENROLMENT_COUNTS if count < self.enrolment_count]
        for count in (*smaller_counts, self.enrolment_count):
            speaker = build_enrolled_speaker(baseline_clips[:count], baseline_sessions[:count])
            rows = metadata.assign(baseline_clips=len(baseline_clips[:count]))
            scores = SpeakerScores.from_clips(detector, speaker, clips, rows)
            if self.enrolment_count:
                metadata[f"score_enrol_{count}"] = scores.rows[f"score_enrol_{count}"] = scores.rows["score"]
        return scores
