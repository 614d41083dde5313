"""The description of a corpus and its utterances. Audio is decoded only on request."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from sobervoice.audio.loading import MAX_LOADED_DURATION_S, MAX_STREAMED_DURATION_S, read_audio_blocks
from sobervoice.audio.samples import Samples
from sobervoice.data.corpus.vocabulary import format_items, normalize_heading
from sobervoice.detection.labels import LabelDefinition
from sobervoice.errors import CorpusError
from sobervoice.features.cached_audio import Traits

type Span = tuple[float, float | None]
"""A start and an end in seconds from the start of a recording. An end of None is the end of the recording."""

_COLUMN_FIELDS = ("speaker", "session", "split", "fold", "prompt", "label", "bac_permille", "time", "channel")


@dataclass(frozen=True)
class Utterance:
    """One recording, or a span of one, with its annotations. `load()` returns its samples.

    Attributes:
        id: Unique within the corpus, and independent of where the corpus is stored.
        path: The absolute path of the recording.
        speaker: The speaker id; "" if it is unknown.
        positive: Whether the utterance is in the positive class; None without a label.
        session: The recording session's id.
        split: One of train, dev, test, enrol, control and unlisted; None in a corpus without splits.
        fold: The cross-validation fold that the corpus assigns.
        prompt: The text that was read, or its id.
        start_s: The start of the span, in seconds.
        end_s: The end of the span, in seconds; None for the end of the recording.
        bac_permille: The blood alcohol concentration, in per mille.
        traits: Metadata of the speaker and session, such as sex and age.
        channel: The channel, counted from 1; None selects it automatically.
        turns: The parts of the span in which the speaker speaks; empty for the whole span.
        time: When it was recorded. It has the same type throughout a corpus.
        brac_mg_l: The breath alcohol in mg/L, if `bac_permille` was converted from it.
        label: The label as the corpus spells it.
        columns: The utterance's row of the manifest.
        source_location: The file and row that list the utterance, for messages.
    """

    id: str
    path: Path
    speaker: str
    positive: bool | None = None
    session: str | None = None
    split: str | None = None
    fold: str | None = None
    prompt: str | None = None
    start_s: float = 0.0
    end_s: float | None = None
    bac_permille: float | None = None
    traits: Traits = field(default_factory=dict, hash=False)
    channel: int | None = None
    turns: tuple[Span, ...] = ()
    time: datetime | float | None = None
    brac_mg_l: float | None = None
    label: str | None = field(default=None, compare=False)
    columns: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    source_location: str = field(default="", compare=False, repr=False)

    @property
    def selection_key(self) -> tuple[object, ...]:
        """The span, channel and turns. Together with the file's digest, they identify the audio in cache keys."""
        channel_and_turns = (self.channel, self.turns) if self.turns or self.channel is not None else ()
        return self.start_s, self.end_s, *channel_and_turns

    def read_blocks(self, max_s: float = MAX_STREAMED_DURATION_S) -> Iterator[Samples]:
        """Yield the audio as mono float32 blocks at 16 kHz, refusing a span or turn longer than `max_s` seconds."""
        for start_s, end_s in self.turns or [(self.start_s, self.end_s)]:
            yield from read_audio_blocks(
                self.path, start_s=start_s, end_s=end_s, channel=self.channel, max_duration_s=max_s
            )

    def load(self) -> Samples:
        """Return the audio as mono float32 at 16 kHz, of shape (sample_count,). The limit is an hour per turn."""
        return np.concatenate(list(self.read_blocks(MAX_LOADED_DURATION_S)))


@dataclass(frozen=True)
class Corpus:
    """Utterances and the definition of their positive class, as returned by `read_corpus`.

    Attributes:
        name: The name of the corpus's file or directory.
        utterances: The utterances, in the order of the source.
        definition: What the positive class means.
        is_alc: Whether this is a copy of the Alcohol Language Corpus.
        notes: Sentences on missing or unusual data that the reader found.
        files: The tables and annotation files that were read.
        is_definition_explicit: Whether the user gave `definition`, in which case a detector's never replaces it.
    """

    name: str
    utterances: tuple[Utterance, ...]
    definition: LabelDefinition = field(default_factory=LabelDefinition)
    is_alc: bool = False
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    is_definition_explicit: bool = False

    @property
    def state(self) -> str:
        """The name of the positive class in reports and readings."""
        return self.definition.state

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The paths of all tables, annotations and recordings. No output may overwrite one."""
        return (*self.files, *dict.fromkeys(utterance.path for utterance in self.utterances))

    def get_column(self, name: str) -> dict[str, str | float | datetime | None]:
        """Return the values of the field, trait or manifest column `name` by utterance id, with None for blanks."""
        key = normalize_heading(name)
        rows = {utterance.id: _collect_values(utterance) for utterance in self.utterances}
        headings = dict.fromkeys(heading for row in rows.values() for heading in row)
        if key not in headings:
            raise CorpusError(f"{self.name}: no column {name!r}; choose from: {format_items(headings, 40)}.")
        return {utterance_id: row.get(key) for utterance_id, row in rows.items()}


def _collect_values(utterance: Utterance) -> dict[str, str | float | datetime]:
    fields = {name: value for name in _COLUMN_FIELDS if (value := getattr(utterance, name)) is not None}
    return {**utterance.columns, **utterance.traits, **fields}
