"""Assign each utterance to a class, from its label or from its alcohol reading and a limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import STATE_SPELLINGS, format_items, normalize_token
from sobervoice.detection.labels import ALCOHOL_WORDS, DRINKING, INTOXICATED, MAX_BAC_PERMILLE, LabelDefinition
from sobervoice.errors import CorpusError

DEFAULT_LIMIT_PERMILLE = 0.5
DEFAULT_BREATH_RATIO = 2100.0
_BREATH_RATIO_RANGE = (1000, 4000)
_NOTE_PREFIX = "Labels: "  # marks the notes that relabelling must drop


@dataclass(frozen=True)
class Labelling:
    """The options that define the positive class.

    Attributes:
        positive: The label to detect; by default, any spelling of intoxicated.
        limit_permille: The blood alcohol above which an utterance is positive.
        breath_ratio: The blood-to-breath ratio for converting breath readings.
        required: Whether an utterance without a class is an error; otherwise its `positive` is None.
        inherited_definition: A detector's definition, which supplies the options that are unset.
    """

    positive: str | None = None
    limit_permille: float | None = None
    breath_ratio: float | None = None
    required: bool = True
    inherited_definition: LabelDefinition | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.positive, str | None):
            raise CorpusError(f"positive is {self.positive!r}; pass the label as a string.")
        minimum, maximum = _BREATH_RATIO_RANGE
        if self.breath_ratio is not None and not minimum <= self.breath_ratio <= maximum:
            raise CorpusError(f"--breath-ratio is {self.breath_ratio}; give {minimum} to {maximum}, such as 2100.")
        if self.limit_permille is None:
            return
        if not 0 <= self.limit_permille < MAX_BAC_PERMILLE:
            raise CorpusError(
                f"--limit-permille is {self.limit_permille}; give 0 to {MAX_BAC_PERMILLE:g}, such as 0.5."
            )
        if not self.targets_intoxication:
            raise CorpusError("--positive names a label and --limit-permille a blood alcohol; give only one.")

    @property
    def is_explicit(self) -> bool:
        """Whether the user gave a label or a limit."""
        return bool(self.positive) or self.limit_permille is not None

    @property
    def targets_intoxication(self) -> bool:
        """Whether the positive class is intoxication, rather than another state."""
        return not self.positive or _normalize_state(self.positive) == INTOXICATED

    @property
    def effective_limit_permille(self) -> float:
        """The limit, or its default."""
        return DEFAULT_LIMIT_PERMILLE if self.limit_permille is None else self.limit_permille

    def exceeds_limit(self, bac_permille: float | None) -> bool | None:
        """Return whether `bac_permille` is strictly above the limit, or None without a reading."""
        return None if bac_permille is None else bac_permille > self.effective_limit_permille

    def apply(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with each utterance classified from its `label` and `bac_permille`."""
        labelled = self.with_defaults(self.inherited_definition, _has_readings(corpus))._assign_classes(corpus)
        return self.add_inheritance_note(replace(labelled, is_definition_explicit=self.is_explicit))

    def reapply(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with its existing classes, unless these options define different ones."""
        current = corpus.definition
        defaults = current if corpus.is_definition_explicit else self.inherited_definition or current
        resolved = self.with_defaults(defaults, _has_readings(corpus))
        resolved = replace(resolved, breath_ratio=resolved.breath_ratio or current.breath_ratio)
        is_labelled = any(utterance.positive is not None for utterance in corpus.utterances)
        if is_labelled and resolved._matches_definition(current):
            return self.add_inheritance_note(corpus)
        can_relabel = _has_readings(corpus) or any(utterance.label for utterance in corpus.utterances)
        if is_labelled and not can_relabel and self.limit_permille is None:  # the caller set `positive` directly
            return replace(corpus, definition=LabelDefinition.of_state(self.positive) if self.positive else current)
        notes = tuple(note for note in corpus.notes if not note.startswith(_NOTE_PREFIX))
        relabelled = resolved._assign_classes(replace(corpus, notes=notes))
        is_explicit = self.is_explicit or corpus.is_definition_explicit
        return self.add_inheritance_note(replace(relabelled, is_definition_explicit=is_explicit))

    def with_defaults(self, definition: LabelDefinition | None, has_readings: bool) -> Labelling:
        """Return a copy whose unset options come from `definition`. Its limit applies only if `has_readings`."""
        if definition is None:
            return self
        resolved = replace(self, breath_ratio=self.breath_ratio or definition.breath_ratio)
        if self.is_explicit:
            return resolved
        limit_permille = definition.limit_permille if has_readings else None
        return replace(resolved, positive=definition.label, limit_permille=limit_permille)

    def add_inheritance_note(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with a note if its definition differs from `inherited_definition`."""
        inherited, current = self.inherited_definition, corpus.definition
        if inherited is None or (
            inherited.limit_permille == current.limit_permille
            and _normalize_state(inherited.state) == _normalize_state(current.state)
        ):
            return corpus
        note = f"{_NOTE_PREFIX}the detector was trained under another definition. There: {inherited} Here: {current}"
        return corpus if note in corpus.notes else replace(corpus, notes=(*corpus.notes, note))

    def _matches_definition(self, definition: LabelDefinition) -> bool:
        uses_default_limit = definition.limit_permille is not None and not self.is_explicit
        limit_permille = self.effective_limit_permille if uses_default_limit else self.limit_permille
        return (
            (self.positive or definition.label) == definition.label
            and limit_permille == definition.limit_permille
            and definition.breath_ratio in (None, self.breath_ratio)
        )

    def _assign_classes(self, corpus: Corpus) -> Corpus:
        breath_ratio = self.breath_ratio or DEFAULT_BREATH_RATIO
        utterances = [_convert_breath_reading(utterance, breath_ratio) for utterance in corpus.utterances]
        has_breath = any(utterance.brac_mg_l is not None for utterance in utterances)
        has_bac = any(utterance.bac_permille is not None for utterance in utterances)
        if self.limit_permille is not None and not has_bac:
            raise CorpusError(
                f"{corpus.name}: --limit-permille needs a column bac_permille, or alcohol in another unit; add one."
            )
        labels = sorted({utterance.label for utterance in utterances if utterance.label})
        label_classes = self._classify_labels(labels)
        uses_limit = has_bac and self.targets_intoxication and (self.limit_permille is not None or not label_classes)
        notes: list[str] = []
        if uses_limit:
            positives = self._classify_by_limit(utterances, notes)
        elif label_classes:
            positives = self._classify_by_label(utterances, label_classes, notes)
        elif self.required or (self.positive and labels):
            raise CorpusError(f"{corpus.name}: {self._describe_unusable_labels(labels)}")
        else:
            positives = [None] * len(utterances)
            notes.append(f"read without them; {self._describe_unusable_labels(labels)}")
        if self.required and None in positives:
            first = utterances[positives.index(None)]
            column, hint = ("alcohol reading", " (0 for sober)") if uses_limit else ("label", "")
            raise CorpusError(
                f"{first.source_location or first.path}: the {column} is blank or a missing-value code; "
                f"fill it in{hint} or remove the row."
            )
        state = self.positive or INTOXICATED
        if has_bac and self.targets_intoxication and not _is_alcohol_label(state):  # such as `--positive 1`
            state = INTOXICATED
        definition = LabelDefinition(
            state=state,
            label=self.positive,
            limit_permille=self.effective_limit_permille if uses_limit else None,
            breath_ratio=breath_ratio if has_breath else None,
        )
        pairs = zip(utterances, positives, strict=True)
        return replace(
            corpus,
            utterances=tuple(replace(utterance, positive=positive) for utterance, positive in pairs),
            definition=definition,
            notes=(*corpus.notes, *(_NOTE_PREFIX + note for note in notes)),
        )

    def _classify_by_limit(self, utterances: Sequence[Utterance], notes: list[str]) -> list[bool | None]:
        limit = f"{self.effective_limit_permille:g} per mille"
        positives = [self.exceeds_limit(utterance.bac_permille) for utterance in utterances]
        if not any(positives):
            notes.append(f"no blood alcohol is above {limit}; check the column's unit.")
        if conflict_count := sum(
            positive is False and _is_alcohol_label(utterance.label or "")
            for positive, utterance in zip(positives, utterances, strict=True)
        ):
            notes.append(f"{conflict_count:,} rows labelled as drinking are not above {limit}, so negative.")
        return positives

    def _classify_by_label(
        self, utterances: Sequence[Utterance], label_classes: dict[str, bool], notes: list[str]
    ) -> list[bool | None]:
        positives = [label_classes.get(utterance.label or "") for utterance in utterances]
        notes += _describe_merged_labels(label_classes)
        conflict_count = sum(
            {positive, self.exceeds_limit(utterance.bac_permille)} == {True, False}
            for positive, utterance in zip(positives, utterances, strict=True)
        )
        if conflict_count and self.targets_intoxication:
            notes.append(
                f"in {conflict_count:,} rows the label and the limit of {self.effective_limit_permille:g} per mille "
                "disagree. The label is used; give --limit-permille to use blood alcohol."
            )
        return positives

    def _classify_labels(self, labels: Sequence[str]) -> dict[str, bool]:
        """Return whether each of `labels` is positive, or an empty mapping if the options do not determine that."""
        is_intoxicated = {label: _normalize_state(label) == INTOXICATED for label in labels}
        if self.targets_intoxication and all(normalize_token(label) in STATE_SPELLINGS for label in labels):
            return is_intoxicated
        if not self.positive:
            return {}
        target = normalize_token(self.positive)
        classes = {label: normalize_token(label) == target for label in labels}
        if self.targets_intoxication or (target in ALCOHOL_WORDS and any(classes.values())):
            # Intoxicated implies any milder alcohol label, and every alcohol label implies drinking.
            for label in labels:
                classes[label] |= is_intoxicated[label] or (target == DRINKING and _is_alcohol_label(label))
        return classes if any(classes.values()) else {}

    def _describe_unusable_labels(self, labels: Sequence[str]) -> str:
        if not labels:
            return (
                "no labels or alcohol readings were found; add a column of either, or name it, "
                "as in --column label=HEADING or --column brac_mg_l=HEADING."
            )
        if self.positive:
            return f"no label is {self.positive!r}; give --positive one of: {format_items(labels)}."
        return (
            f"the labels ({format_items(labels)}) are not all spellings of sober and intoxicated; "
            "name the state to detect with --positive LABEL."
        )


def _has_readings(corpus: Corpus) -> bool:
    return any(utterance.bac_permille is not None or utterance.brac_mg_l is not None for utterance in corpus.utterances)


def _normalize_state(label: str) -> str:
    token = normalize_token(label)
    return STATE_SPELLINGS.get(token, token)


def _is_alcohol_label(label: str) -> bool:
    return normalize_token(label) in ALCOHOL_WORDS


def _convert_breath_reading(utterance: Utterance, breath_ratio: float) -> Utterance:
    if utterance.brac_mg_l is None:
        return utterance
    return replace(utterance, bac_permille=round(utterance.brac_mg_l * breath_ratio / 1000, 9))


def _describe_merged_labels(label_classes: dict[str, bool]) -> Iterator[str]:
    """Yield a note for each class that merges different states, or that makes an alcohol label negative."""
    for is_positive, class_name in ((True, "positive"), (False, "negative")):
        labels = [label for label, positive in label_classes.items() if positive == is_positive]
        labels.sort(key=_is_alcohol_label, reverse=True)
        if len(set(map(_normalize_state, labels))) > 1 or (not is_positive and any(map(_is_alcohol_label, labels))):
            yield f"these count as {class_name}: {format_items(labels)}."
