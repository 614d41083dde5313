"""Collect a session's blood alcohol and traits from whichever metadata files an ALC copy has."""

from collections.abc import Iterable
from dataclasses import dataclass

from sobervoice.data.corpus.alc.documents import AlcMetadata, Fields
from sobervoice.data.corpus.alc.names import UtteranceId
from sobervoice.data.corpus.numbers import parse_number
from sobervoice.data.corpus.vocabulary import normalize_text_trait
from sobervoice.detection.labels import MAX_BAC_PERMILLE
from sobervoice.features.cached_audio import Traits

_TRAIT_BY_FIELD = {
    "sex": "sex",
    "drh": "drinking_habit",
    "smo": "smoker",
    "ges": "mood_day",
    "ces": "mood_test",
    "wea": "weather",
    "env": "car",
    "acc": "region",
}
_ANNOTATION_FIELDS = frozenset({"bak", "sex", "age", "acc", "drh", "ges", "ces", "wea"})


@dataclass(frozen=True)
class SessionMetadata:
    """A session's blood alcohol in per mille (None if unknown), and its traits."""

    bac_permille: float | None
    traits: Traits


def read_session_metadata(utterance_id: UtteranceId, stems: Iterable[str], metadata: AlcMetadata) -> SessionMetadata:
    """Return the metadata of the session of `utterance_id`, from the tables and the annotations of `stems`.

    Every annotation repeats its session's values, so they are read only until no field is missing.
    """
    speaker_fields = metadata.speakers.get(int(utterance_id.speaker), {})
    fields = dict(metadata.sessions.get(int(utterance_id.session), {}))
    is_drinking = utterance_id.session_type == "drinking"
    if not is_drinking:
        fields["bak"] = "0"
    for stem in stems:
        if fields.keys() | speaker_fields.keys() >= _ANNOTATION_FIELDS:
            break
        fields = metadata.read_annotation(stem) | fields
    fields = speaker_fields | fields
    traits = {trait: normalize_text_trait(trait, fields.get(field, "")) for field, trait in _TRAIT_BY_FIELD.items()}
    numeric_traits = {"age": _parse_field(fields, "age"), "bmi": _compute_bmi(fields)}
    known_traits = {trait: value for trait, value in [*traits.items(), *numeric_traits.items()] if value}
    return SessionMetadata(_parse_bac_permille(fields), known_traits | {"drinking": "yes" if is_drinking else "no"})


def _parse_bac_permille(fields: Fields) -> float | None:
    fraction = _parse_field(fields, "bak")
    return None if fraction is None or fraction * 1000 > MAX_BAC_PERMILLE else round(fraction * 1000, 9)


def _compute_bmi(fields: Fields) -> float | None:
    weight_kg, height_cm = _parse_field(fields, "wei"), _parse_field(fields, "hei")
    return weight_kg / (height_cm / 100) ** 2 if weight_kg and height_cm else None


def _parse_field(fields: Fields, name: str) -> float | None:
    return parse_number(fields.get(name, ""))
