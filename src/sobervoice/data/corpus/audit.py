"""Summarize a corpus, and find the faults and confounds that would invalidate a study on it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from sobervoice.audio.loading import MAX_LOADED_DURATION_S
from sobervoice.audio.segmenter import SegmentationConfig, segment_audio
from sobervoice.data.corpus.duplicates import find_duplicate_audio
from sobervoice.data.corpus.leaks import find_audio_leaks, find_speaker_leaks
from sobervoice.data.corpus.mapping import map_utterances
from sobervoice.data.corpus.shortcuts import Shortcut, find_shortcuts
from sobervoice.data.corpus.signal_statistics import SignalStatistics, measure_signal_statistics
from sobervoice.data.corpus.speaker_checks import check_speaker_ids
from sobervoice.data.corpus.splits import STUDIED_SPLITS, assign_speaker_folds, build_partitions
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import SPLIT_SPELLINGS, format_items
from sobervoice.errors import CorpusError, SobervoiceError
from sobervoice.features.voiceprint import ensure_voiceprint_graph
from sobervoice.parallel import ComputeConfig

_MIN_DURATION_S = 0.25
_MIN_LEVEL_DB = -80.0
_MAX_CLIPPED_FRACTION = 0.001
_MAX_PRINTED_FINDINGS = 20  # Per kind. The JSON output has all findings.


@dataclass(frozen=True)
class Finding:
    """One fault or confound: its `kind` (see docs/corpus.md), a `message`, and the ids of the affected `utterances`."""

    kind: str
    message: str
    utterances: tuple[str, ...] = ()


@dataclass(frozen=True)
class Audit:
    """The result of `inspect`.

    Attributes:
        name: The name of the corpus.
        state: The name of the positive class.
        definition: The definition of the positive class as a sentence; "" without labels.
        utterances: The number of utterances.
        speakers: The number of speakers.
        sessions: The number of sessions.
        positives: The number of positive utterances.
        unlabelled: The number of utterances without a label.
        splits: The number of utterances in each split.
        hours: The total duration of the readable audio.
        duration_s: The min, median and max utterance duration; empty if no audio is readable.
        rates_hz: The number of utterances at each stored sample rate.
        shortcuts: The UAR in percent that each property other than the voice reaches alone.
        findings: The faults and confounds.
    """

    name: str
    state: str
    definition: str
    utterances: int
    speakers: int
    sessions: int
    positives: int
    unlabelled: int
    splits: dict[str, int]
    hours: float
    duration_s: dict[str, float]
    rates_hz: dict[str, int]
    shortcuts: dict[str, float]
    findings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the audit as a JSON-serializable dictionary."""
        findings = [asdict(finding) | {"utterances": list(finding.utterances)} for finding in self.findings]
        return asdict(self) | {"findings": findings}

    def lines(self) -> list[str]:
        """Return the audit as plain text. It contains names from the corpus, so print it without markup."""
        labelled_count = self.utterances - self.unlabelled
        total_duration = f"{self.hours:,.1f} hours" if self.hours >= 2 else f"{self.hours * 60:.1f} minutes"
        rows = {
            "Utterances": f"{self.utterances:,} ({total_duration})",
            "Speakers": f"{self.speakers:,}" if self.speakers else "unknown",
            "Labels": labelled_count and f"{self.positives:,} {self.state}, {labelled_count - self.positives:,} other",
            "": self.definition,
            "Sessions": self.sessions,
            "Splits": ", ".join(f"{name} {count:,}" for name, count in self.splits.items()),
            "Duration": ", ".join(f"{name} {value:.1f} s" for name, value in self.duration_s.items()),
            "Rates": ", ".join(f"{count:,} at {rate} Hz" for rate, count in self.rates_hz.items()),
            "UAR alone": ", ".join(f"{name} {percent:.0f}" for name, percent in self.shortcuts.items()),
        }
        lines = [self.name, *(f"  {title:<12} {text}" for title, text in rows.items() if text), ""]
        lines.append("Findings" if self.findings else "No findings.")
        for kind in dict.fromkeys(finding.kind for finding in self.findings):
            messages = [finding.message for finding in self.findings if finding.kind == kind]
            if len(messages) > _MAX_PRINTED_FINDINGS + 1:
                messages[_MAX_PRINTED_FINDINGS:] = [
                    f"and {len(messages) - _MAX_PRINTED_FINDINGS:,} more; --json lists them."
                ]
            lines += [f"  {kind:<12} {message}" for message in messages]
        return lines


def audit_corpus(corpus: Corpus, compute: ComputeConfig, *, voices: bool = True) -> Audit:
    """Measure every utterance of `corpus` and return its audit. `voices` enables the speaker id checks."""
    utterances = corpus.utterances
    recordings, errors = map_utterances(measure_signal_statistics, utterances, compute, "Measuring recordings")
    duplicates, _ = find_duplicate_audio(list(recordings), compute)
    studied = {
        utterance: recording
        for utterance, recording in recordings.items()
        if utterance.split in STUDIED_SPLITS and utterance.positive is not None
    }
    shortcuts = find_shortcuts(studied, assign_speaker_folds(corpus))
    rate_counts = Counter(recording.sample_rate_hz for recording in recordings.values())
    findings = (
        *(Finding("leak", leak) for leak in find_speaker_leaks(corpus) + find_audio_leaks(corpus, duplicates)),
        *(Finding("unreadable", error) for error in errors),
        *(_create_utterance_finding("duplicate", "identical", group) for group in duplicates),
        *_find_signal_faults(recordings),
        *_find_overlong_utterances(recordings),
        *_check_training_speech(studied),
        *_check_sample_rates(sorted(rate_counts)),
        *(_create_shortcut_finding(shortcut) for shortcut in shortcuts if shortcut.gives_label_away),
        *(_find_speaker_id_faults(list(recordings), compute) if voices else ()),
        *_find_design_faults(corpus),
        *(Finding("note", note) for note in corpus.notes),
    )
    durations = [recording.duration_s for recording in recordings.values()]
    split_counts = Counter(utterance.split for utterance in utterances)
    label_counts = Counter(utterance.positive for utterance in utterances)
    return Audit(
        name=corpus.name,
        state=corpus.state,
        definition=str(corpus.definition) if label_counts[None] < len(utterances) else "",
        utterances=len(utterances),
        speakers=len({utterance.speaker for utterance in utterances} - {""}),
        sessions=len({utterance.session for utterance in utterances} - {None}),
        positives=label_counts[True],
        unlabelled=label_counts[None],
        splits={name: split_counts[name] for name in SPLIT_SPELLINGS.values() if split_counts[name]},
        hours=round(sum(durations) / 3600, 6),
        duration_s={"min": min(durations), "median": median(durations), "max": max(durations)} if durations else {},
        rates_hz={str(rate): count for rate, count in rate_counts.most_common()},
        shortcuts={shortcut.name: shortcut.uar for shortcut in shortcuts},
        findings=findings,
    )


def _find_signal_faults(recordings: Mapping[Utterance, SignalStatistics]) -> Iterator[Finding]:
    utterances_by_fault: dict[tuple[str, str], list[Utterance]] = {}
    for utterance, recording in recordings.items():
        if recording.duration_s < _MIN_DURATION_S:
            fault = "short", f"too short (under {_MIN_DURATION_S} s)"
        elif recording.level_db < _MIN_LEVEL_DB:
            fault = "silent", "silent"
        elif recording.clipped_fraction > _MAX_CLIPPED_FRACTION:
            fault = "clipped", f"clipped (over {_MAX_CLIPPED_FRACTION:.1%} of samples)"
        else:
            continue
        utterances_by_fault.setdefault(fault, []).append(utterance)
    for (kind, description), utterances in utterances_by_fault.items():
        yield _create_utterance_finding(kind, description, utterances)


def _find_overlong_utterances(recordings: Mapping[Utterance, SignalStatistics]) -> Iterator[Finding]:
    """Report the utterances that `Utterance.load` refuses. Its limit applies to each turn separately."""
    overlong = []
    for utterance, recording in recordings.items():
        turn_durations_s = (end_s - start_s for start_s, end_s in utterance.turns if end_s is not None)
        if max(turn_durations_s, default=recording.duration_s) > MAX_LOADED_DURATION_S:
            overlong.append(utterance)
    if overlong:
        problem = f"longer than the training limit of {MAX_LOADED_DURATION_S} s (use spans, or shorter files)"
        yield _create_utterance_finding("long", problem, overlong)


def _check_training_speech(studied: Iterable[Utterance]) -> Iterator[Finding]:
    """Report each class that has no speech in the training set. Decoding stops at a class's first speech segment."""
    training = [utterance for utterance in studied if utterance.split != "test"]
    for class_name, is_positive in (("positive", True), ("negative", False)):
        members = [utterance for utterance in training if utterance.positive is is_positive]
        segments = (
            segment for utterance in members for segment in segment_audio(utterance.read_blocks(), SegmentationConfig())
        )
        if members and next(segments, None) is None:
            yield Finding("design", f"No speech was found in the {class_name} training recordings, so training fails.")


def _check_sample_rates(rates_hz: list[int]) -> Iterator[Finding]:
    if len(rates_hz) > 1:
        yield Finding("rates", f"Sample rates are mixed: {format_items(rates_hz)} Hz.")


def _find_speaker_id_faults(readable: list[Utterance], compute: ComputeConfig) -> Iterator[Finding]:
    if not readable:
        return
    try:
        ensure_voiceprint_graph()
    except SobervoiceError as error:
        yield Finding("note", f"Voices were not checked. {error}")
        return
    result = check_speaker_ids(readable, compute)
    if result.second_speaker_starts_s:
        count = len(result.second_speaker_starts_s)
        positions = (
            f"{utterance.id} (near {start_s:.0f} s)" for utterance, start_s in result.second_speaker_starts_s.items()
        )
        yield Finding(
            "second_voice",
            f"{count:,} recording{'s seem' if count > 1 else ' seems'} to hold a second voice: "
            f"{format_items(positions)}. "
            "Listen, and mark the participant's turns with spans or a TextGrid.",
            tuple(utterance.id for utterance in result.second_speaker_starts_s),
        )
    for first, second in result.same_speaker_pairs:
        yield Finding(
            "same_person",
            f"The speakers {first} and {second} sound like one person. Listen; if they are, give them one id, "
            "or they may be both trained and tested on.",
        )


def _create_utterance_finding(kind: str, predicate: str, utterances: list[Utterance]) -> Finding:
    ids = tuple(utterance.id for utterance in utterances)
    subject = f"{len(ids):,} recordings are" if len(ids) > 1 else "1 recording is"
    return Finding(kind, f"{subject} {predicate}: {format_items(ids)}.", ids)


def _create_shortcut_finding(shortcut: Shortcut) -> Finding:
    return Finding(
        "shortcut",
        f"The {shortcut.name} alone reaches a UAR of {shortcut.uar:.0f} (chance is 50), so a model can score "
        "without using the voice. Match it between the classes, or report this figure beside yours.",
    )


def _find_design_faults(corpus: Corpus) -> Iterator[Finding]:
    if all(utterance.positive is None for utterance in corpus.utterances):
        return
    try:
        build_partitions(corpus)
    except CorpusError as error:
        yield Finding("design", f"No study can run on {error}")
    positive_speakers, negative_speakers = (
        {utterance.speaker for utterance in corpus.utterances if utterance.positive is label} for label in (True, False)
    )
    if positive_speakers and negative_speakers and positive_speakers.isdisjoint(negative_speakers):
        yield Finding("design", "No speaker is in both classes, so a model may learn who speaks, not their state.")
